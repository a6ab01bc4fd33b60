# Generated from crates/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: releases.baton.dev
spec:
  group: baton.dev
  names:
    categories:
    - baton
    kind: Release
    plural: releases
    singular: release
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.application
      name: Application
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.achievedStep.name
      name: Step
      type: string
    - jsonPath: .status.incumbent
      name: Incumbent
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One version of an application, with the strategy that rolls it out.
        properties:
          spec:
            description: The version and its strategy. Only targetStep and aborted can change.
            properties:
              aborted:
                description: >-
                  True returns everything to the incumbent. Setting it back starts again from the
                  first step.
                nullable: true
                type: boolean
              adopt:
                description: >-
                  True makes what already runs under the same names the incumbent, in each
                  cluster that has none.
                type: boolean
              application:
                description: "The application that this is a version of: a DNS label of at most 48 characters."
                maxLength: 48
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: "is immutable: only targetStep and aborted can change, so apply a Release with a new name"
                  rule: self == oldSelf
              bundleOf:
                description: >-
                  An earlier Release of this application, whose objects and pinned config are
                  shipped again, without hooks.
                maxLength: 63
                minLength: 1
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: "is immutable: only targetStep and aborted can change, so apply a Release with a new name"
                  rule: self == oldSelf
              chart:
                description: A Helm chart to render, in place of manifests.
                nullable: true
                properties:
                  credentialsSecret:
                    description: A Secret on the hub, in this namespace, with the keys `username` and `password`.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  name:
                    description: The chart's name.
                    maxLength: 253
                    pattern: ^[a-zA-Z0-9][-._a-zA-Z0-9]*$
                    type: string
                  plainHttp:
                    description: True reaches an oci:// repository without TLS.
                    type: boolean
                  repository:
                    description: "The repository: an https://, http:// or oci:// URL, without the chart's name or credentials."
                    maxLength: 2048
                    pattern: ^(https?|oci)://[^@?#\s]+$
                    type: string
                  skipCrds:
                    description: True leaves out the chart's crds folder.
                    type: boolean
                  version:
                    description: "A version or a range, as Helm reads it. Default: the latest that is not a pre-release."
                    maxLength: 253
                    nullable: true
                    type: string
                required:
                - name
                - repository
                type: object
                x-kubernetes-validations:
                - message: "is immutable: only targetStep and aborted can change, so apply a Release with a new name"
                  rule: self == oldSelf
              config:
                description: ConfigMaps and Secrets on the hub that ship with this Release, at most 100.
                items:
                  description: A ConfigMap or Secret on the hub that ships with the release.
                  properties:
                    kind:
                      description: ConfigMap or Secret.
                      enum:
                      - ConfigMap
                      - Secret
                      type: string
                    mode:
                      description: |-
                        Pinned ships and rolls back with the code. Live follows its source, with no canary. Reload gives
                        running pods a ConfigMap's new files, by the steps of an Incremental strategy. Default: the object's
                        baton.dev/config-mode; else Live for pull Secrets, TLS Secrets and what no pod refers to.
                      enum:
                      - Pinned
                      - Live
                      - Reload
                      - null
                      nullable: true
                      type: string
                    name:
                      description: Its name on the hub, which is also the name that the manifests refer to.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                    namespace:
                      description: >-
                        Another namespace of the hub. The object must list this one in
                        baton.dev/share-with.
                      maxLength: 63
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    restart:
                      description: True makes the entry Live, and has an Application roll new pods when it changes.
                      type: boolean
                  required:
                  - kind
                  - name
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .restart
                    message: "restart is for Live config: a change of Pinned config always brings new pods"
                    rule: "!(has(self.restart) && self.restart && has(self.mode) && self.mode == 'Pinned')"
                  - fieldPath: .restart
                    message: "restart is for Live config: Reload config changes with no restart, and Pinned config with one"
                    rule: "!(has(self.restart) && self.restart && has(self.mode) && self.mode == 'Reload')"
                maxItems: 100
                type: array
                x-kubernetes-validations:
                - message: "is immutable: only targetStep and aborted can change, so apply a Release with a new name"
                  rule: self == oldSelf
              follow:
                description: "Set by an Application with placement.follow: the clusters that the Release in bundleOf is to join and leave."
                nullable: true
                properties:
                  join:
                    description: The Clusters that get what serves, through the steps.
                    items:
                      maxLength: 253
                      type: string
                    maxItems: 10000
                    type: array
                  leave:
                    description: The Clusters that it is removed from, once it serves in all the others.
                    items:
                      maxLength: 253
                      type: string
                    maxItems: 10000
                    type: array
                type: object
                x-kubernetes-validations:
                - message: "is immutable: only targetStep and aborted can change, so apply a Release with a new name"
                  rule: self == oldSelf
              manifests:
                description: >-
                  The objects to install, at most 500, in this namespace. At least one is a
                  Deployment, StatefulSet or DaemonSet.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 500
                type: array
                x-kubernetes-validations:
                - message: "is immutable: only targetStep and aborted can change, so apply a Release with a new name"
                  rule: self == oldSelf
              overrides:
                description: >-
                  What some clusters get differently, at most 256 entries. A later entry goes on
                  top of an earlier one.
                items:
                  description: |-
                    What some clusters get differently. Its strings may hold ${cluster.name}, ${cluster.region},
                    ${cluster.labels.KEY} and ${cluster.vars.KEY}. $${ stands for ${.
                  properties:
                    clusters:
                      description: "The clusters that it is for. Default: all."
                      nullable: true
                      properties:
                        matchExpressions:
                          description: Requirements that must all hold.
                          items:
                            description: A requirement on one label.
                            properties:
                              key:
                                description: The label's key.
                                type: string
                              operator:
                                description: In, NotIn, Exists or DoesNotExist.
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                description: The values for In and NotIn.
                                items:
                                  type: string
                                maxItems: 1000
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                            x-kubernetes-validations:
                            - message: In and NotIn need values; Exists and DoesNotExist take none
                              rule: >-
                                (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                                0)
                          maxItems: 64
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that must all be present, with these values.
                          maxProperties: 64
                          type: object
                      type: object
                    config:
                      description: ConfigMaps and Secrets that come from another object on the hub; at most 100.
                      items:
                        description: Gives the pods another object of the hub, under the name that they know.
                        properties:
                          from:
                            description: >-
                              The object to take the content from. It is in the namespace of the entry in
                              config, or else in this one.
                            maxLength: 512
                            minLength: 1
                            type: string
                          kind:
                            description: ConfigMap or Secret.
                            enum:
                            - ConfigMap
                            - Secret
                            type: string
                          name:
                            description: The name that the manifests refer to.
                            maxLength: 512
                            minLength: 1
                            type: string
                        required:
                        - from
                        - kind
                        - name
                        type: object
                      maxItems: 100
                      type: array
                    patches:
                      description: Changes to the manifests, or to what the chart rendered, in order; at most 100.
                      items:
                        description: A change to the objects that match a target.
                        properties:
                          json:
                            description: The operations of a JSON patch, as in RFC 6902; at most 100.
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 100
                            type: array
                          merge:
                            description: A JSON merge patch, in which lists whose items all have a name merge by that.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          target:
                            description: The objects to change. It must match at least one.
                            properties:
                              kind:
                                description: The objects' kind.
                                maxLength: 253
                                minLength: 1
                                type: string
                              name:
                                description: "The object's name. Default: every object of the kind."
                                maxLength: 512
                                minLength: 1
                                nullable: true
                                type: string
                            required:
                            - kind
                            type: object
                        required:
                        - target
                        type: object
                        x-kubernetes-validations:
                        - message: give either merge or json
                          rule: has(self.merge) != has(self.json)
                      maxItems: 100
                      type: array
                    values:
                      description: Values for the chart, as one more `helm -f`.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-validations:
                - message: "is immutable: only targetStep and aborted can change, so apply a Release with a new name"
                  rule: self == oldSelf
              placement:
                description: "The clusters to run in, chosen when the rollout starts. Default: every schedulable one."
                nullable: true
                properties:
                  capabilities:
                    description: Capabilities that a cluster must all have.
                    items:
                      type: string
                    maxItems: 64
                    type: array
                  follow:
                    description: "For an Application in Incremental mode: true joins and leaves clusters as they come to match, or drain."
                    type: boolean
                  regions:
                    description: "The regions to run in. Default: any."
                    items:
                      description: A region, and how many of its clusters to use.
                      properties:
                        count:
                          description: "How many clusters to use. Default: all that match."
                          format: uint32
                          maximum: 10000.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                        name:
                          description: The region, as in a Cluster's spec.region.
                          maxLength: 63
                          minLength: 1
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 64
                    type: array
                    x-kubernetes-validations:
                    - message: each region may be listed only once
                      rule: self.all(a, self.exists_one(b, a.name == b.name))
                  selector:
                    description: >-
                      A selector on the labels of Clusters, which include baton.dev/cluster and
                      baton.dev/region.
                    nullable: true
                    properties:
                      matchExpressions:
                        description: Requirements that must all hold.
                        items:
                          description: A requirement on one label.
                          properties:
                            key:
                              description: The label's key.
                              type: string
                            operator:
                              description: In, NotIn, Exists or DoesNotExist.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: The values for In and NotIn.
                              items:
                                type: string
                              maxItems: 1000
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: In and NotIn need values; Exists and DoesNotExist take none
                            rule: >-
                              (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                              0)
                        maxItems: 64
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: Labels that must all be present, with these values.
                        maxProperties: 64
                        type: object
                    type: object
                type: object
                x-kubernetes-validations:
                - message: "is immutable: only targetStep and aborted can change, so apply a Release with a new name"
                  rule: self == oldSelf
              strategy:
                description: How the contender takes over.
                nullable: true
                properties:
                  checks:
                    description: >-
                      What runs from the contender's first traffic until completion, and is part of
                      each step's gate; at most 8.
                    items:
                      description: Something that must hold before the rollout leaves a step.
                      properties:
                        compare:
                          description: A comparison of the two sides' error rates, over all the clusters.
                          nullable: true
                          properties:
                            bad:
                              description: |-
                                PromQL for the counters of one side's failed requests, with no sum or rate. {{side}} is that side's
                                release, and {{sidePods}} a regular expression of its pods' names.
                              maxLength: 8192
                              minLength: 1
                              type: string
                            confidence:
                              default: 0.99
                              description: How sure a verdict has to be, from 0.5 to 0.999999.
                              format: double
                              type: number
                            tolerance:
                              default: 0.005
                              description: >-
                                How much higher the contender's share of failed requests may be. 0.005 is half
                                a percentage point.
                              format: double
                              type: number
                            total:
                              description: Likewise, for all of its requests.
                              maxLength: 8192
                              minLength: 1
                              type: string
                          required:
                          - bad
                          - total
                          type: object
                          x-kubernetes-validations:
                          - fieldPath: .tolerance
                            message: "must be above 0 and below 1: 0.005 is half a percentage point"
                            rule: double(self.tolerance) > 0.0 && double(self.tolerance) < 1.0
                          - fieldPath: .confidence
                            message: must be from 0.5 to 0.999999
                            rule: double(self.confidence) >= 0.5 && double(self.confidence) <= 0.999999
                        failureLimit:
                          default: 0
                          description: How many failures are tolerated in one cluster. The next one fails the gate.
                          format: uint32
                          maximum: 1000.0
                          minimum: 0.0
                          type: integer
                        interval:
                          default: 1m
                          description: The pause between one result and the next run; at least a second.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration in whole h, m, s or ms, such as 15s, 10m or 1h30m
                            rule: >-
                              self != '' &&
                              self.matches('^([0-9]{1,4}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$')
                        job:
                          description: The spec of a Job to run in each member. It passes by succeeding.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        name:
                          description: A DNS label, unique in its step.
                          maxLength: 40
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        prometheus:
                          description: A query to the Prometheus of each Cluster.
                          nullable: true
                          properties:
                            max:
                              description: The greatest value that passes.
                              format: double
                              nullable: true
                              type: number
                            min:
                              description: The least value that passes.
                              format: double
                              nullable: true
                              type: number
                            query:
                              description: |-
                                PromQL. {{release}}, {{incumbent}}, {{application}}, {{namespace}} and {{cluster}} become strings.
                                {{pods}} and {{incumbentPods}} become regular expressions of each side's pod names.
                              maxLength: 8192
                              minLength: 1
                              type: string
                          required:
                          - query
                          type: object
                          x-kubernetes-validations:
                          - message: give min, max or both
                            rule: has(self.min) || has(self.max)
                          - message: min is above max
                            rule: "!has(self.min) || !has(self.max) || self.min <= self.max"
                        webhook:
                          description: A Webhook to ask, once for all the clusters.
                          nullable: true
                          properties:
                            name:
                              description: The Webhook's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                          required:
                          - name
                          type: object
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: give either prometheus or job or compare or webhook
                        rule: "[has(self.prometheus), has(self.job), has(self.compare), has(self.webhook)].exists_one(it, it)"
                    maxItems: 8
                    type: array
                    x-kubernetes-validations:
                    - message: each check's name must be unique
                      rule: self.all(a, self.exists_one(b, a.name == b.name))
                  drain:
                    default: 15s
                    description: The time between traffic leaving pods and their removal. "0s" is allowed.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration in whole h, m, s or ms, such as 15s, 10m or 1h30m
                      rule: >-
                        self != '' &&
                        self.matches('^([0-9]{1,4}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$')
                  minReadyPercent:
                    default: 100
                    description: The share of the pods asked of a side that must be healthy, rounded up.
                    format: uint32
                    maximum: 100.0
                    minimum: 1.0
                    type: integer
                  mode:
                    description: |-
                      Full gives each release its own copy of every Deployment. Incremental changes only the workloads that
                      differ, and rolls out StatefulSets and DaemonSets too. Default: Full, unless there is no Deployment.
                    enum:
                    - Full
                    - Incremental
                    - null
                    nullable: true
                    type: string
                  onFailure:
                    default: Hold
                    description: >-
                      What an unhealthy contender or a failed gate causes. Hold waits for a person;
                      Abort returns to the incumbent.
                    enum:
                    - Hold
                    - Abort
                    type: string
                  overlap:
                    description: |-
                      How long new pods are behind a Service before the old ones leave it, so that a load balancer
                      outside the cluster can register them. Default: none in Full, and the drain in Incremental.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration in whole h, m, s or ms, such as 15s, 10m or 1h30m
                      rule: >-
                        self != '' &&
                        self.matches('^([0-9]{1,4}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$')
                  preview:
                    description: >-
                      True adds `<service>-preview` for each Service, which reaches only the
                      contender.
                    type: boolean
                  progressDeadline:
                    default: 10m
                    description: >-
                      How long a pod may be merely slow, counted from the last progress, before it is
                      unhealthy.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration in whole h, m, s or ms, such as 15s, 10m or 1h30m
                      rule: >-
                        self != '' &&
                        self.matches('^([0-9]{1,4}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$')
                  steps:
                    description: "The steps, in order: 1 to 32. The last gives the contender everything, in every cluster."
                    items:
                      description: One state on the way from the incumbent to the contender.
                      properties:
                        approval:
                          description: >-
                            True keeps the rollout at this step, once its gate has passed, until a holder
                            of the verb approve approves it.
                          type: boolean
                        batch:
                          description: |-
                            How many of its clusters take it at a time, by name: a number, or a percent that is rounded up.
                            Each batch passes the soak and the checks before the next begins. Default: all at once.
                          maxLength: 16
                          nullable: true
                          x-kubernetes-int-or-string: true
                        capacity:
                          description: Each side's pods, in percent of its full size, rounded up.
                          properties:
                            contender:
                              description: The contender's percent, 0 to 100.
                              format: uint32
                              maximum: 100.0
                              minimum: 0.0
                              type: integer
                            incumbent:
                              description: The incumbent's percent, 0 to 100.
                              format: uint32
                              maximum: 100.0
                              minimum: 0.0
                              type: integer
                          required:
                          - contender
                          - incumbent
                          type: object
                        checks:
                          description: What must pass before the rollout leaves this step; at most 8.
                          items:
                            description: Something that must hold before the rollout leaves a step.
                            properties:
                              compare:
                                description: A comparison of the two sides' error rates, over all the clusters.
                                nullable: true
                                properties:
                                  bad:
                                    description: |-
                                      PromQL for the counters of one side's failed requests, with no sum or rate. {{side}} is that side's
                                      release, and {{sidePods}} a regular expression of its pods' names.
                                    maxLength: 8192
                                    minLength: 1
                                    type: string
                                  confidence:
                                    default: 0.99
                                    description: How sure a verdict has to be, from 0.5 to 0.999999.
                                    format: double
                                    type: number
                                  tolerance:
                                    default: 0.005
                                    description: >-
                                      How much higher the contender's share of failed requests may be. 0.005 is half
                                      a percentage point.
                                    format: double
                                    type: number
                                  total:
                                    description: Likewise, for all of its requests.
                                    maxLength: 8192
                                    minLength: 1
                                    type: string
                                required:
                                - bad
                                - total
                                type: object
                                x-kubernetes-validations:
                                - fieldPath: .tolerance
                                  message: "must be above 0 and below 1: 0.005 is half a percentage point"
                                  rule: double(self.tolerance) > 0.0 && double(self.tolerance) < 1.0
                                - fieldPath: .confidence
                                  message: must be from 0.5 to 0.999999
                                  rule: double(self.confidence) >= 0.5 && double(self.confidence) <= 0.999999
                              failureLimit:
                                default: 0
                                description: How many failures are tolerated in one cluster. The next one fails the gate.
                                format: uint32
                                maximum: 1000.0
                                minimum: 0.0
                                type: integer
                              interval:
                                default: 1m
                                description: The pause between one result and the next run; at least a second.
                                maxLength: 32
                                type: string
                                x-kubernetes-validations:
                                - message: must be a duration in whole h, m, s or ms, such as 15s, 10m or 1h30m
                                  rule: >-
                                    self != '' &&
                                    self.matches('^([0-9]{1,4}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$')
                              job:
                                description: The spec of a Job to run in each member. It passes by succeeding.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              name:
                                description: A DNS label, unique in its step.
                                maxLength: 40
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                type: string
                              prometheus:
                                description: A query to the Prometheus of each Cluster.
                                nullable: true
                                properties:
                                  max:
                                    description: The greatest value that passes.
                                    format: double
                                    nullable: true
                                    type: number
                                  min:
                                    description: The least value that passes.
                                    format: double
                                    nullable: true
                                    type: number
                                  query:
                                    description: |-
                                      PromQL. {{release}}, {{incumbent}}, {{application}}, {{namespace}} and {{cluster}} become strings.
                                      {{pods}} and {{incumbentPods}} become regular expressions of each side's pod names.
                                    maxLength: 8192
                                    minLength: 1
                                    type: string
                                required:
                                - query
                                type: object
                                x-kubernetes-validations:
                                - message: give min, max or both
                                  rule: has(self.min) || has(self.max)
                                - message: min is above max
                                  rule: "!has(self.min) || !has(self.max) || self.min <= self.max"
                              webhook:
                                description: A Webhook to ask, once for all the clusters.
                                nullable: true
                                properties:
                                  name:
                                    description: The Webhook's name.
                                    maxLength: 253
                                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                    type: string
                                required:
                                - name
                                type: object
                            required:
                            - name
                            type: object
                            x-kubernetes-validations:
                            - message: give either prometheus or job or compare or webhook
                              rule: "[has(self.prometheus), has(self.job), has(self.compare), has(self.webhook)].exists_one(it, it)"
                          maxItems: 8
                          type: array
                          x-kubernetes-validations:
                          - message: each check's name must be unique in its step
                            rule: self.all(a, self.exists_one(b, a.name == b.name))
                        clusters:
                          description: "The clusters that take this step. The others stay as the steps before left them. Default: all."
                          nullable: true
                          properties:
                            matchExpressions:
                              description: Requirements that must all hold.
                              items:
                                description: A requirement on one label.
                                properties:
                                  key:
                                    description: The label's key.
                                    type: string
                                  operator:
                                    description: In, NotIn, Exists or DoesNotExist.
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    type: string
                                  values:
                                    description: The values for In and NotIn.
                                    items:
                                      type: string
                                    maxItems: 1000
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                                x-kubernetes-validations:
                                - message: In and NotIn need values; Exists and DoesNotExist take none
                                  rule: >-
                                    (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                                    0)
                              maxItems: 64
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: Labels that must all be present, with these values.
                              maxProperties: 64
                              type: object
                          type: object
                        header:
                          description: Requests with this header go to the contender, whatever its weight.
                          nullable: true
                          properties:
                            name:
                              description: The header's name.
                              maxLength: 256
                              pattern: ^[A-Za-z0-9!#$%&'*+\-.^_`|~]+$
                              type: string
                            value:
                              description: Its exact value.
                              maxLength: 4096
                              pattern: ^[!-~]+( [!-~]+)*$
                              type: string
                          required:
                          - name
                          - value
                          type: object
                        name:
                          description: The step's name, for targetStep.
                          maxLength: 63
                          minLength: 1
                          type: string
                        optional:
                          description: >-
                            True passes over the step if it selects no cluster. Otherwise that holds the
                            rollout.
                          type: boolean
                        soak:
                          description: >-
                            How long the contender must be healthy at this step before the rollout leaves
                            it.
                          maxLength: 32
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration in whole h, m, s or ms, such as 15s, 10m or 1h30m
                            rule: >-
                              self != '' &&
                              self.matches('^([0-9]{1,4}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$')
                        traffic:
                          description: Each side's share of the traffic, as weights.
                          properties:
                            contender:
                              description: The contender's weight, 0 to 1000000.
                              format: uint32
                              maximum: 1000000.0
                              minimum: 0.0
                              type: integer
                            incumbent:
                              description: The incumbent's weight, 0 to 1000000.
                              format: uint32
                              maximum: 1000000.0
                              minimum: 0.0
                              type: integer
                          required:
                          - contender
                          - incumbent
                          type: object
                      required:
                      - capacity
                      - name
                      - traffic
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .traffic.incumbent
                        message: the incumbent has traffic but no capacity
                        rule: self.traffic.incumbent == 0 || self.capacity.incumbent > 0
                      - fieldPath: .traffic.contender
                        message: the contender has traffic but no capacity
                        rule: self.traffic.contender == 0 || self.capacity.contender > 0
                      - fieldPath: .traffic
                        message: "no traffic at all: one side needs a weight above 0"
                        rule: self.traffic.incumbent > 0 || self.traffic.contender > 0
                      - fieldPath: .header
                        message: the contender has a header but no capacity
                        rule: "!has(self.header) || self.capacity.contender > 0"
                      - fieldPath: .batch
                        message: must be a number of clusters from 1, or a percent from 1% to 100%
                        rule: "!has(self.batch) || (string(self.batch) != self.batch ? self.batch > 0 : self.batch.matches('^([1-9][0-9]?|100)%$'))"
                    maxItems: 32
                    minItems: 1
                    type: array
                    x-kubernetes-validations:
                    - message: "duplicate step names: each step's name must be unique"
                      rule: self.all(a, self.exists_one(b, a.name == b.name))
                    - message: the last step must leave the incumbent no capacity and no traffic
                      rule: >-
                        size(self) == 0 || (self[size(self) - 1].capacity.incumbent == 0 &&
                        self[size(self) - 1].traffic.incumbent == 0)
                    - message: the last step must give the contender a capacity of 100
                      rule: size(self) == 0 || self[size(self) - 1].capacity.contender == 100
                    - message: the last step is for every cluster, so it cannot have clusters
                      rule: size(self) == 0 || !has(self[size(self) - 1].clusters)
                  trafficProvider:
                    default: Pods
                    description: |-
                      What moves traffic. Pods chooses which pods stand behind each Service. GatewayAPI also weights
                      the backends of the Release's HTTPRoutes and GRPCRoutes.
                    enum:
                    - Pods
                    - GatewayAPI
                    type: string
                required:
                - steps
                type: object
                x-kubernetes-validations:
                - fieldPath: .progressDeadline
                  message: must be longer than zero
                  rule: self.progressDeadline.matches('[1-9]')
                - fieldPath: .trafficProvider
                  message: a step's header needs trafficProvider GatewayAPI
                  rule: self.trafficProvider == 'GatewayAPI' || self.steps.all(s, !has(s.header))
                - fieldPath: .checks
                  message: a step has a check of the same name
                  rule: "!has(self.checks) || self.steps.all(s, !has(s.checks) || s.checks.all(a, self.checks.all(b, a.name != b.name)))"
                - message: "is immutable: only targetStep and aborted can change, so apply a Release with a new name"
                  rule: self == oldSelf
              strategyRef:
                description: A Strategy, in place of strategy. The Release takes a copy when it is bundled.
                nullable: true
                properties:
                  name:
                    description: The Strategy's name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
                x-kubernetes-validations:
                - message: "is immutable: only targetStep and aborted can change, so apply a Release with a new name"
                  rule: self == oldSelf
              targetStep:
                description: |-
                  How far the rollout may go: a step's name, or its index from 0. Default: the first step.
                  With strategyRef, -1 is the last step.
                  Leave it out of files, so that applying one again does not undo an advance.
                maxLength: 63
                nullable: true
                x-kubernetes-int-or-string: true
              values:
                description: The chart's values.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: "is immutable: only targetStep and aborted can change, so apply a Release with a new name"
                  rule: self == oldSelf
            required:
            - application
            type: object
            x-kubernetes-validations:
            - fieldPath: .targetStep
              message: "unknown targetStep: give the name of one of strategy.steps, or its index from 0"
              rule: "!has(self.targetStep) || !has(self.strategy) || (string(self.targetStep) != self.targetStep ? self.targetStep >= 0 && self.targetStep < size(self.strategy.steps) : self.strategy.steps.exists(s, s.name == self.targetStep))"
            - fieldPath: .strategy
              message: give either strategy or strategyRef
              rule: has(self.strategy) != has(self.strategyRef)
            - fieldPath: .strategy
              message: "is immutable: only targetStep and aborted can change, so apply a Release with a new name"
              rule: has(self.strategy) == has(oldSelf.strategy)
            - fieldPath: .placement
              message: "is immutable: only targetStep and aborted can change, so apply a Release with a new name"
              rule: has(self.placement) == has(oldSelf.placement)
            - fieldPath: .config
              message: "is immutable: only targetStep and aborted can change, so apply a Release with a new name"
              rule: has(self.config) == has(oldSelf.config)
            - fieldPath: .chart
              message: "is immutable: only targetStep and aborted can change, so apply a Release with a new name"
              rule: has(self.chart) == has(oldSelf.chart)
            - fieldPath: .values
              message: "is immutable: only targetStep and aborted can change, so apply a Release with a new name"
              rule: has(self.values) == has(oldSelf.values)
            - fieldPath: .adopt
              message: "is immutable: only targetStep and aborted can change, so apply a Release with a new name"
              rule: (has(self.adopt) && self.adopt) == (has(oldSelf.adopt) && oldSelf.adopt)
            - fieldPath: .manifests
              message: give either manifests or chart
              rule: "has(self.bundleOf) || (has(self.chart) ? !has(self.manifests) || size(self.manifests) == 0 : has(self.manifests))"
            - fieldPath: .bundleOf
              message: stands in place of manifests, chart, config and adopt
              rule: "!has(self.bundleOf) || !(has(self.manifests) || has(self.chart) || has(self.config) || has(self.adopt))"
            - fieldPath: .bundleOf
              message: "is immutable: only targetStep and aborted can change, so apply a Release with a new name"
              rule: has(self.bundleOf) == has(oldSelf.bundleOf)
            - fieldPath: .values
              message: values are for a chart, and there is none
              rule: "!has(self.values) || has(self.chart)"
            - fieldPath: .overrides
              message: values are for a chart, and there is none
              rule: has(self.chart) || !has(self.overrides) || self.overrides.all(o, !has(o.values))
            - fieldPath: .overrides
              message: "is immutable: only targetStep and aborted can change, so apply a Release with a new name"
              rule: has(self.overrides) == has(oldSelf.overrides)
            - fieldPath: .bundleOf
              message: ships an earlier Release again with its own overrides
              rule: "!has(self.bundleOf) || !has(self.overrides)"
            - fieldPath: .follow
              message: "is immutable: only targetStep and aborted can change, so apply a Release with a new name"
              rule: has(self.follow) == has(oldSelf.follow)
            - fieldPath: .follow
              message: needs bundleOf, which names the Release that serves
              rule: "!has(self.follow) || has(self.bundleOf)"
            - fieldPath: .placement
              message: "follow is for Applications: a Release's clusters are chosen once"
              rule: "!has(self.placement) || !has(self.placement.follow) || !self.placement.follow"
          status:
            default:
              observedGeneration: -1
            description: Where the rollout stands.
            nullable: true
            properties:
              achievedStep:
                description: >-
                  The last step that every cluster reached. Absent before the first, and while
                  going back.
                nullable: true
                properties:
                  index:
                    description: The step's index, from 0.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  name:
                    description: The step's name.
                    type: string
                required:
                - index
                - name
                type: object
              awaitingApproval:
                description: >-
                  The step that waits for an approval. The admission policy accepts one for no
                  other.
                nullable: true
                type: string
              batch:
                description: The batch that the current step has come to, if that step has batches.
                nullable: true
                properties:
                  count:
                    description: How many batches the step has.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  number:
                    description: The batch's number, from 1.
                    format: uint32
                    minimum: 0.0
                    type: integer
                required:
                - count
                - number
                type: object
              chart:
                description: The chart's archive.
                nullable: true
                properties:
                  digest:
                    description: The SHA-256 of the archive.
                    type: string
                  version:
                    description: The version that Helm chose.
                    type: string
                required:
                - digest
                - version
                type: object
              checks:
                description: "The latest results of the last step that had checks: at most 50, the worst first."
                items:
                  description: A check's latest result in one cluster.
                  properties:
                    cluster:
                      description: >-
                        The Cluster's name. Empty for compare and webhook, which have one result for
                        all the clusters.
                      type: string
                    failures:
                      description: The failures that count against failureLimit.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    message:
                      description: The value, or the cause.
                      type: string
                    name:
                      description: The check's name.
                      type: string
                    result:
                      description: Passed, Failed, Pending, NoData, NaN or Error.
                      enum:
                      - Failed
                      - Error
                      - "NaN"
                      - NoData
                      - Pending
                      - Passed
                      type: string
                    step:
                      description: The step that has the check.
                      type: string
                    time:
                      description: When it ran.
                      format: date-time
                      type: string
                  required:
                  - cluster
                  - failures
                  - message
                  - name
                  - result
                  - step
                  - time
                  type: object
                type: array
              clusters:
                description: Each cluster that the rollout concerns.
                items:
                  description: One cluster's part in a rollout.
                  properties:
                    achieved:
                      description: >-
                        Whether the cluster has the installation, capacity and traffic that are asked
                        of it.
                      type: boolean
                    batch:
                      description: The number of its batch in the current step, if that step has batches.
                      format: uint32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    name:
                      description: The Cluster's name.
                      type: string
                    notSelectedBy:
                      description: The steps that do not select this cluster, each by its index from 0.
                      items:
                        format: uint32
                        minimum: 0.0
                        type: integer
                      type: array
                    skipped:
                      description: >-
                        Why the rollout does not wait for this cluster. Present until the cluster has
                        caught up.
                      nullable: true
                      type: string
                    step:
                      description: The step that this cluster follows. Absent before its wave, and in an abort.
                      nullable: true
                      type: string
                  required:
                  - achieved
                  - name
                  type: object
                type: array
              conditions:
                description: >-
                  Ready, Reconciling and Stalled as in kstatus; Healthy, IncumbentHealthy, Forced
                  and GatesSkipped.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              history:
                description: The latest 64 things that happened to it, the oldest first.
                items:
                  description: One thing that happened to a Release.
                  properties:
                    commanded:
                      description: Whether a person or a tool asked for it. Otherwise Baton did it.
                      type: boolean
                    detail:
                      description: The message, the step, or the reason that a person gave.
                      type: string
                    event:
                      description: A phase, StepAchieved or Deleted; or a command, such as Advanced or Forced.
                      type: string
                    health:
                      description: This release's health at that moment.
                      nullable: true
                      type: string
                    incumbentHealth:
                      description: Its incumbent's.
                      nullable: true
                      type: string
                    number:
                      description: Rises by one with each entry of this Release.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    time:
                      description: When Baton saw it.
                      format: date-time
                      type: string
                    user:
                      description: Who asked for it, where that can be proved.
                      nullable: true
                      type: string
                  required:
                  - commanded
                  - detail
                  - event
                  - number
                  - time
                  type: object
                type: array
              incumbent:
                description: The release that this one replaces.
                nullable: true
                type: string
              message:
                description: "What is happening. When the rollout is held: whose fault it is, where, why, and what to type."
                nullable: true
                type: string
              notes:
                description: >-
                  What Baton does differently from Helm or kubectl with this Release, such as
                  hooks that it does not run.
                items:
                  type: string
                type: array
              observedCommands:
                description: The targetStep, aborted and annotations that this status describes, as JSON.
                nullable: true
                type: string
              observedGeneration:
                description: >-
                  The generation that this status describes, or -1 before Baton has seen the
                  Release.
                format: int64
                nullable: true
                type: integer
              passedOver:
                description: The steps that were passed over, as they select no cluster.
                items:
                  type: string
                type: array
              phase:
                description: Where the rollout stands, in a word.
                enum:
                - Pending
                - Invalid
                - Queued
                - Blocked
                - Progressing
                - Soaking
                - WaitingForCommand
                - IncumbentUnhealthy
                - ContenderUnhealthy
                - ClusterUnreachable
                - Complete
                - Degraded
                - Aborting
                - Aborted
                - Superseded
                - null
                nullable: true
                type: string
              record:
                description: Baton's copy of the baton.dev/record annotation, in case a tool removes that.
                nullable: true
                type: string
              requiredStrategies:
                description: The Strategies of which a new Release of this namespace must use one.
                items:
                  type: string
                type: array
              sadPods:
                description: A sample of at most 10 pods that are not healthy.
                items:
                  description: A pod that is not healthy.
                  properties:
                    cluster:
                      description: The cluster that the pod is in.
                      type: string
                    message:
                      description: More about the cause, such as the exit code.
                      type: string
                    name:
                      description: The pod's name.
                      type: string
                    reason:
                      description: The cause in a word, such as CrashLoopBackOff.
                      type: string
                    release:
                      description: The release that the pod belongs to.
                      type: string
                  required:
                  - cluster
                  - message
                  - name
                  - reason
                  - release
                  type: object
                type: array
              strategy:
                description: The Strategy that strategyRef names, as it was when the Release was bundled.
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
        required:
        - spec
        title: Release
        type: object
        x-kubernetes-validations:
        - message: metadata.name holds at most 63 characters, since it becomes a label
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
