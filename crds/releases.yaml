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
            description: |-
              What to install, where, and by which steps. Only targetStep and aborted can be edited, so any other change
              needs a Release with a new name. A Release's name has at most 63 characters.
            properties:
              aborted:
                description: |-
                  If true, Baton returns all pods and traffic to the incumbent. Setting it back to false starts the
                  rollout again from the first step. Default: false.
                nullable: true
                type: boolean
              adopt:
                description: |-
                  If true, Baton takes over the objects that already run under the names in the manifests. They become
                  the incumbent in each cluster that has none. Default: false.
                type: boolean
              application:
                description: |-
                  The name of the application that this is a version of, as a DNS label. The Releases of a namespace
                  that have the same value replace one another.
                maxLength: 48
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: "is immutable: only targetStep and aborted can change, so apply a Release with a new name"
                  rule: self == oldSelf
              bundleOf:
                description: |-
                  The name of an earlier Release of this application to ship again. This Release gets its objects and
                  pinned config, and runs none of its hooks. `baton rollback` sets this field. It cannot be combined
                  with manifests, chart, config, overrides or adopt.
                maxLength: 63
                minLength: 1
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: "is immutable: only targetStep and aborted can change, so apply a Release with a new name"
                  rule: self == oldSelf
              chart:
                description: |-
                  A Helm chart to render. Baton uses the application's name as the Helm release name. Give one of
                  manifests, chart and bundleOf.
                nullable: true
                properties:
                  credentialsSecret:
                    description: |-
                      The name of a Secret with the repository's credentials, under the keys `username` and `password`. It
                      is on the hub, in this object's namespace. Default: no credentials.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  name:
                    description: The name of the chart in its repository.
                    maxLength: 253
                    pattern: ^[a-zA-Z0-9][-._a-zA-Z0-9]*$
                    type: string
                  plainHttp:
                    description: "If true, Baton reaches an oci:// repository without TLS. Default: false."
                    type: boolean
                  repository:
                    description: |-
                      The chart's repository, as an https://, http:// or oci:// URL. Leave out the chart's name and any
                      credentials.
                    maxLength: 2048
                    pattern: ^(https?|oci)://[^@?#\s]+$
                    type: string
                  skipCrds:
                    description: "If true, Baton leaves out the chart's crds folder. Default: false."
                    type: boolean
                  version:
                    description: |-
                      The chart's version, or a range of versions as Helm reads it. Default: the latest version that is not
                      a pre-release.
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
                description: ConfigMaps and Secrets on the hub that ship with this Release.
                items:
                  description: A ConfigMap or Secret on the hub that ships with the release.
                  properties:
                    kind:
                      description: The kind of the object on the hub.
                      enum:
                      - ConfigMap
                      - Secret
                      type: string
                    mode:
                      description: |-
                        How a change reaches the pods. Pinned config is an immutable copy that ships and rolls back with the
                        code. Live config follows its source at once, with no canary. Reload gives running pods a ConfigMap's
                        new files, by the steps of an Incremental strategy. Default: the object's baton.dev/config-mode
                        annotation. Without that, pull Secrets, TLS Secrets and objects that no pod refers to are Live, and
                        the rest are Pinned.
                      enum:
                      - Pinned
                      - Live
                      - Reload
                      - null
                      nullable: true
                      type: string
                    name:
                      description: The object's name on the hub. The manifests refer to it by the same name.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                    namespace:
                      description: |-
                        The hub namespace to read the object from. An object in another namespace must list this one in its
                        baton.dev/share-with annotation. Default: the Release's own namespace.
                      maxLength: 63
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    restart:
                      description: |-
                        If true, the object is Live, and an Application makes a Release with new pods whenever it changes. It
                        cannot be combined with the mode Pinned or Reload. Default: false.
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
                description: |-
                  The clusters that the application joins and leaves. An Application with placement.follow sets this
                  field. It needs bundleOf, which names the Release that serves.
                nullable: true
                properties:
                  join:
                    description: The names of the Clusters that get the serving release, by the strategy's steps.
                    items:
                      maxLength: 253
                      type: string
                    maxItems: 10000
                    type: array
                  leave:
                    description: >-
                      The names of the Clusters that the application is removed from, once it serves
                      in all its others.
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
                description: |-
                  The Kubernetes objects to install, in the Release's namespace. At least one must be a Deployment,
                  StatefulSet or DaemonSet. Together with pinned and Reload config, they may take 1,000,000 bytes
                  compressed and 64 MiB uncompressed. Give one of manifests, chart and bundleOf.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 500
                type: array
                x-kubernetes-validations:
                - message: "is immutable: only targetStep and aborted can change, so apply a Release with a new name"
                  rule: self == oldSelf
              overrides:
                description: |-
                  Changes that apply only in some clusters. A cluster gets every entry that selects it, in order, so a
                  later entry goes on top of an earlier one. Variables may add at most 4 MiB to the overrides of one
                  cluster.
                items:
                  description: |-
                    A change that applies only in some clusters. Baton replaces `${cluster.name}`, `${cluster.region}`,
                    `${cluster.labels.KEY}` and `${cluster.vars.KEY}` in its strings. Write `$${` for the characters `${`.
                  properties:
                    clusters:
                      description: |-
                        A label selector for the Clusters that get this entry. It also sees the labels baton.dev/cluster and
                        baton.dev/region. Default: every cluster.
                      nullable: true
                      properties:
                        matchExpressions:
                          description: >-
                            Requirements that an object's labels must all meet, as in any Kubernetes label
                            selector.
                          items:
                            description: A requirement on one label.
                            properties:
                              key:
                                description: The key of the label that the requirement is about.
                                type: string
                              operator:
                                description: |-
                                  How the label is tested. In and NotIn compare its value with values. Exists and DoesNotExist test only
                                  whether the label is there.
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                description: |-
                                  The values to compare the label with. In and NotIn need at least one. Exists and DoesNotExist take
                                  none.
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
                          description: Labels that an object must all have, with exactly these values.
                          maxProperties: 64
                          type: object
                      type: object
                    config:
                      description: >-
                        ConfigMaps and Secrets whose content these clusters take from another object on
                        the hub.
                      items:
                        description: Gives the pods another object of the hub, under the name that they know.
                        properties:
                          from:
                            description: |-
                              The name of the hub object to take the content from. Baton looks for it in the namespace that the
                              matching entry of config names, or else in the Release's own.
                            maxLength: 512
                            minLength: 1
                            type: string
                          kind:
                            description: The kind of the object whose content is replaced.
                            enum:
                            - ConfigMap
                            - Secret
                            type: string
                          name:
                            description: >-
                              The name by which the manifests refer to the object. The pods keep using this
                              name.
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
                      description: |-
                        Changes to the manifests, or to what the chart rendered. Baton applies them in order. Each has either
                        merge or json.
                      items:
                        description: A change to the objects that match a target.
                        properties:
                          json:
                            description: |-
                              The operations of a JSON patch, as in RFC 6902. They may grow an object to at most 3 MiB. Give either
                              merge or json.
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            maxItems: 100
                            type: array
                          merge:
                            description: |-
                              A JSON merge patch, in which null removes a field. A list whose items all have a name is merged by
                              that name, and any other list is replaced. Give either merge or json.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          target:
                            description: The objects to patch. If it matches none, the Release is Invalid.
                            properties:
                              kind:
                                description: The kind of the objects to patch, such as Deployment.
                                maxLength: 253
                                minLength: 1
                                type: string
                              name:
                                description: "The name of the object to patch. Default: every object of the kind."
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
                      description: >-
                        More values for the chart. They go on top of the others, as one more `helm -f`
                        would.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-validations:
                - message: "is immutable: only targetStep and aborted can change, so apply a Release with a new name"
                  rule: self == oldSelf
              placement:
                description: |-
                  The clusters to run in. A cluster must meet every part that is given. Baton chooses the clusters once,
                  when the rollout starts. Default: every schedulable cluster.
                nullable: true
                properties:
                  capabilities:
                    description: >-
                      The capabilities that a Cluster must list in its spec.capabilities. It needs
                      all of them.
                    items:
                      type: string
                    maxItems: 64
                    type: array
                  follow:
                    description: |-
                      If true, the application joins clusters as they come to match, and leaves those that stop matching or
                      are drained. It is allowed only in an Application whose strategy has the mode Incremental. Default:
                      false.
                    type: boolean
                  regions:
                    description: "The regions to run in. Each may be listed only once. Default: any region."
                    items:
                      description: A region, and how many of its clusters to use.
                      properties:
                        count:
                          description: "How many of the region's clusters to use. Default: all that match."
                          format: uint32
                          maximum: 10000.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                        name:
                          description: The name of the region, as in a Cluster's spec.region.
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
                    description: |-
                      A label selector that a Cluster must match. It also sees the labels baton.dev/cluster and
                      baton.dev/region. Default: any cluster.
                    nullable: true
                    properties:
                      matchExpressions:
                        description: >-
                          Requirements that an object's labels must all meet, as in any Kubernetes label
                          selector.
                        items:
                          description: A requirement on one label.
                          properties:
                            key:
                              description: The key of the label that the requirement is about.
                              type: string
                            operator:
                              description: |-
                                How the label is tested. In and NotIn compare its value with values. Exists and DoesNotExist test only
                                whether the label is there.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: |-
                                The values to compare the label with. In and NotIn need at least one. Exists and DoesNotExist take
                                none.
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
                        description: Labels that an object must all have, with exactly these values.
                        maxProperties: 64
                        type: object
                    type: object
                type: object
                x-kubernetes-validations:
                - message: "is immutable: only targetStep and aborted can change, so apply a Release with a new name"
                  rule: self == oldSelf
              strategy:
                description: |-
                  The steps and settings by which this Release (the contender) takes over from the one that serves (the
                  incumbent). Give either strategy or strategyRef.
                nullable: true
                properties:
                  checks:
                    description: |-
                      Checks that run from the contender's first traffic until the rollout completes. They are part of the
                      gate of each step in that time. Their names must differ from those of the steps' own checks.
                    items:
                      description: |-
                        A test that must pass before the rollout leaves a step. Give exactly one of prometheus, job, compare and
                        webhook.
                      properties:
                        compare:
                          description: |-
                            A comparison of the contender's error rate with the incumbent's, over all the clusters together. It
                            fails once the contender is shown to be worse by more than the tolerance, and passes once it is shown
                            not to be. A check has exactly one of prometheus, job, compare and webhook.
                          nullable: true
                          properties:
                            bad:
                              description: |-
                                PromQL that selects the counters of one side's failed requests, with no sum or rate. Baton runs it for
                                each side in turn. `{{side}}` becomes that side's release, and `{{sidePods}}` becomes a regular
                                expression of its pods' names.
                              maxLength: 8192
                              minLength: 1
                              type: string
                            confidence:
                              default: 0.99
                              description: >-
                                How sure Baton must be before the comparison passes or fails, from 0.5 to
                                0.999999.
                              format: double
                              type: number
                            tolerance:
                              default: 0.005
                              description: |-
                                How much higher the contender's share of failed requests may be than the incumbent's. It must be above
                                0 and below 1. For example, 0.005 is half a percentage point.
                              format: double
                              type: number
                            total:
                              description: |-
                                PromQL that selects the counters of all of one side's requests, with no sum or rate. `{{side}}`
                                becomes that side's release, and `{{sidePods}}` becomes a regular expression of its pods' names.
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
                          description: >-
                            How many failures are tolerated in one cluster. With 2, the third failure fails
                            the gate.
                          format: uint32
                          maximum: 1000.0
                          minimum: 0.0
                          type: integer
                        interval:
                          default: 1m
                          description: >-
                            The pause between one result and the next run, such as 30s. Baton pauses for at
                            least a second.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration in whole h, m, s or ms, such as 15s, 10m or 1h30m
                            rule: >-
                              self != '' &&
                              self.matches('^([0-9]{1,4}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$')
                        job:
                          description: |-
                            The spec of a Job that Baton runs in each cluster where the contender has pods. The check passes if
                            the Job succeeds. The spec may be nested at most 100 levels deep. A check has exactly one of
                            prometheus, job, compare and webhook.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        name:
                          description: The check's name. It is a DNS label, and unique in its list.
                          maxLength: 40
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        prometheus:
                          description: |-
                            A query that Baton sends to the Prometheus of each Cluster. It passes if it returns at least one
                            sample, and every sample is within min and max. A check has exactly one of prometheus, job, compare
                            and webhook.
                          nullable: true
                          properties:
                            max:
                              description: The highest value that passes. Give min, max or both.
                              format: double
                              nullable: true
                              type: number
                            min:
                              description: The lowest value that passes. Give min, max or both.
                              format: double
                              nullable: true
                              type: number
                            query:
                              description: |-
                                The query, in PromQL. Baton replaces `{{release}}`, `{{incumbent}}`, `{{application}}`,
                                `{{namespace}}` and `{{cluster}}` with strings. It replaces `{{pods}}` and `{{incumbentPods}}` with
                                regular expressions of each side's pod names.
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
                          description: |-
                            A Webhook that Baton asks for a result, once for all the clusters. A check has exactly one of
                            prometheus, job, compare and webhook.
                          nullable: true
                          properties:
                            name:
                              description: >-
                                The name of the Webhook. It must have the format CloudEvents, and select the
                                Release's namespace.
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
                    description: >-
                      How long Baton waits between taking a pod out of traffic and removing it, such
                      as 15s. It may be 0s.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration in whole h, m, s or ms, such as 15s, 10m or 1h30m
                      rule: >-
                        self != '' &&
                        self.matches('^([0-9]{1,4}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$')
                  minReadyPercent:
                    default: 100
                    description: |-
                      The percentage of the pods asked of each workload that must be healthy, rounded up. With 90, a
                      workload that is asked for 15 pods needs 14.
                    format: uint32
                    maximum: 100.0
                    minimum: 1.0
                    type: integer
                  mode:
                    description: |-
                      Which workloads a rollout replaces. Full gives each release its own copy of every Deployment.
                      Incremental changes only the workloads that differ from the incumbent's, and takes StatefulSets and
                      DaemonSets through the steps too. A Release with no Deployment is always Incremental. Default: Full.
                    enum:
                    - Full
                    - Incremental
                    - null
                    nullable: true
                    type: string
                  onFailure:
                    default: Hold
                    description: |-
                      What Baton does when the contender is unhealthy or a gate fails. Hold keeps the rollout where it is.
                      Abort returns everything to the incumbent.
                    enum:
                    - Hold
                    - Abort
                    type: string
                  overlap:
                    description: |-
                      How long new pods are behind a Service before the old ones leave it, such as 30s. This gives a load
                      balancer outside the cluster time to register them. Default: 0s in Full mode, and the same as drain in
                      Incremental mode.
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration in whole h, m, s or ms, such as 15s, 10m or 1h30m
                      rule: >-
                        self != '' &&
                        self.matches('^([0-9]{1,4}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$')
                  preview:
                    description: |-
                      If true, Baton adds a Service named `SERVICE-preview` for each Service. It reaches only the contender.
                      Default: false.
                    type: boolean
                  progressDeadline:
                    default: 10m
                    description: |-
                      How long a side may go without progress before Baton reports it as unhealthy, such as 10m. The time
                      counts from the last progress. It must be longer than zero.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration in whole h, m, s or ms, such as 15s, 10m or 1h30m
                      rule: >-
                        self != '' &&
                        self.matches('^([0-9]{1,4}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$')
                  steps:
                    description: |-
                      The steps of the rollout, in order. The last step must give the contender a capacity of 100, leave the
                      incumbent no capacity and no traffic, and have no clusters selector.
                    items:
                      description: One state on the way from the incumbent to the contender.
                      properties:
                        approval:
                          description: |-
                            If true, the rollout stays at this step after its gate has passed, until someone with the verb approve
                            approves it. Default: false.
                          type: boolean
                        batch:
                          description: |-
                            How many clusters take this step at a time, in the order of their names. Give a number from 1, or a
                            percentage from 1% to 100%, which is rounded up. Each batch must pass the soak and the checks before
                            the next begins. Default: all at once.
                          maxLength: 16
                          nullable: true
                          x-kubernetes-int-or-string: true
                        capacity:
                          description: |-
                            How many pods each side runs, in percent of its full size, rounded up. The full size is the replicas
                            in the manifest, so 1 percent of 10 replicas is one pod.
                          properties:
                            contender:
                              description: The pods of the contender (the new release), in percent of its full size.
                              format: uint32
                              maximum: 100.0
                              minimum: 0.0
                              type: integer
                            incumbent:
                              description: >-
                                The pods of the incumbent (the release being replaced), in percent of its full
                                size.
                              format: uint32
                              maximum: 100.0
                              minimum: 0.0
                              type: integer
                          required:
                          - contender
                          - incumbent
                          type: object
                        checks:
                          description: |-
                            The checks that must pass before the rollout may leave this step. Together with the soak, they are the
                            step's gate.
                          items:
                            description: |-
                              A test that must pass before the rollout leaves a step. Give exactly one of prometheus, job, compare and
                              webhook.
                            properties:
                              compare:
                                description: |-
                                  A comparison of the contender's error rate with the incumbent's, over all the clusters together. It
                                  fails once the contender is shown to be worse by more than the tolerance, and passes once it is shown
                                  not to be. A check has exactly one of prometheus, job, compare and webhook.
                                nullable: true
                                properties:
                                  bad:
                                    description: |-
                                      PromQL that selects the counters of one side's failed requests, with no sum or rate. Baton runs it for
                                      each side in turn. `{{side}}` becomes that side's release, and `{{sidePods}}` becomes a regular
                                      expression of its pods' names.
                                    maxLength: 8192
                                    minLength: 1
                                    type: string
                                  confidence:
                                    default: 0.99
                                    description: >-
                                      How sure Baton must be before the comparison passes or fails, from 0.5 to
                                      0.999999.
                                    format: double
                                    type: number
                                  tolerance:
                                    default: 0.005
                                    description: |-
                                      How much higher the contender's share of failed requests may be than the incumbent's. It must be above
                                      0 and below 1. For example, 0.005 is half a percentage point.
                                    format: double
                                    type: number
                                  total:
                                    description: |-
                                      PromQL that selects the counters of all of one side's requests, with no sum or rate. `{{side}}`
                                      becomes that side's release, and `{{sidePods}}` becomes a regular expression of its pods' names.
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
                                description: >-
                                  How many failures are tolerated in one cluster. With 2, the third failure fails
                                  the gate.
                                format: uint32
                                maximum: 1000.0
                                minimum: 0.0
                                type: integer
                              interval:
                                default: 1m
                                description: >-
                                  The pause between one result and the next run, such as 30s. Baton pauses for at
                                  least a second.
                                maxLength: 32
                                type: string
                                x-kubernetes-validations:
                                - message: must be a duration in whole h, m, s or ms, such as 15s, 10m or 1h30m
                                  rule: >-
                                    self != '' &&
                                    self.matches('^([0-9]{1,4}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$')
                              job:
                                description: |-
                                  The spec of a Job that Baton runs in each cluster where the contender has pods. The check passes if
                                  the Job succeeds. The spec may be nested at most 100 levels deep. A check has exactly one of
                                  prometheus, job, compare and webhook.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              name:
                                description: The check's name. It is a DNS label, and unique in its list.
                                maxLength: 40
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                type: string
                              prometheus:
                                description: |-
                                  A query that Baton sends to the Prometheus of each Cluster. It passes if it returns at least one
                                  sample, and every sample is within min and max. A check has exactly one of prometheus, job, compare
                                  and webhook.
                                nullable: true
                                properties:
                                  max:
                                    description: The highest value that passes. Give min, max or both.
                                    format: double
                                    nullable: true
                                    type: number
                                  min:
                                    description: The lowest value that passes. Give min, max or both.
                                    format: double
                                    nullable: true
                                    type: number
                                  query:
                                    description: |-
                                      The query, in PromQL. Baton replaces `{{release}}`, `{{incumbent}}`, `{{application}}`,
                                      `{{namespace}}` and `{{cluster}}` with strings. It replaces `{{pods}}` and `{{incumbentPods}}` with
                                      regular expressions of each side's pod names.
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
                                description: |-
                                  A Webhook that Baton asks for a result, once for all the clusters. A check has exactly one of
                                  prometheus, job, compare and webhook.
                                nullable: true
                                properties:
                                  name:
                                    description: >-
                                      The name of the Webhook. It must have the format CloudEvents, and select the
                                      Release's namespace.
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
                          description: |-
                            A label selector for the Clusters that take this step. The other clusters stay as the earlier steps
                            left them. It also sees the labels baton.dev/cluster and baton.dev/region. Default: every cluster.
                          nullable: true
                          properties:
                            matchExpressions:
                              description: >-
                                Requirements that an object's labels must all meet, as in any Kubernetes label
                                selector.
                              items:
                                description: A requirement on one label.
                                properties:
                                  key:
                                    description: The key of the label that the requirement is about.
                                    type: string
                                  operator:
                                    description: |-
                                      How the label is tested. In and NotIn compare its value with values. Exists and DoesNotExist test only
                                      whether the label is there.
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    type: string
                                  values:
                                    description: |-
                                      The values to compare the label with. In and NotIn need at least one. Exists and DoesNotExist take
                                      none.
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
                              description: Labels that an object must all have, with exactly these values.
                              maxProperties: 64
                              type: object
                          type: object
                        header:
                          description: |-
                            A header that sends a request to the contender, whatever the weights. It needs the trafficProvider
                            GatewayAPI, and a contender with capacity.
                          nullable: true
                          properties:
                            name:
                              description: The name of the request header.
                              maxLength: 256
                              pattern: ^[A-Za-z0-9!#$%&'*+\-.^_`|~]+$
                              type: string
                            value:
                              description: The exact value that the header must have.
                              maxLength: 4096
                              pattern: ^[!-~]+( [!-~]+)*$
                              type: string
                          required:
                          - name
                          - value
                          type: object
                        name:
                          description: >-
                            The name of the step, by which targetStep refers to it. It must be unique in
                            the strategy.
                          maxLength: 63
                          minLength: 1
                          type: string
                        optional:
                          description: |-
                            If true, the rollout passes over this step when it selects no cluster. Otherwise such a step holds the
                            rollout. Default: false.
                          type: boolean
                        soak:
                          description: |-
                            How long the contender must be healthy at this step before the rollout may leave it, such as 10m.
                            Default: no wait.
                          maxLength: 32
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration in whole h, m, s or ms, such as 15s, 10m or 1h30m
                            rule: >-
                              self != '' &&
                              self.matches('^([0-9]{1,4}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$')
                        traffic:
                          description: |-
                            Each side's share of the traffic, as weights. With 9 and 1, the contender gets a tenth. At least one
                            side needs a weight above 0, and a side with a weight needs capacity.
                          properties:
                            contender:
                              description: The traffic weight of the contender (the new release).
                              format: uint32
                              maximum: 1000000.0
                              minimum: 0.0
                              type: integer
                            incumbent:
                              description: The traffic weight of the incumbent (the release being replaced).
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
                      How Baton moves traffic. Pods chooses which pods are behind each Service. GatewayAPI also sets weights
                      on the backends of the Release's HTTPRoutes and GRPCRoutes.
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
                description: |-
                  The Strategy object to use. The Release takes a copy when Baton stores its content, which is normally
                  at once, and status.strategy shows that copy. Give either strategy or strategyRef.
                nullable: true
                properties:
                  name:
                    description: The name of the Strategy.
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
                  How far the rollout may go. Give a step's name, or its index from 0. With strategyRef, -1 means the
                  last step. Leave this field out of your files, or applying one again will undo an advance. Default:
                  the first step.
                maxLength: 63
                nullable: true
                x-kubernetes-int-or-string: true
              values:
                description: >-
                  Values for the chart, as in a file for `helm -f`. They may be nested at most
                  100 levels deep.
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
                description: |-
                  The last step that every cluster achieved. It is absent before the first step, while the rollout goes
                  back, and after an abort.
                nullable: true
                properties:
                  index:
                    description: The index of the step, counted from 0.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  name:
                    description: The name of the step.
                    type: string
                required:
                - index
                - name
                type: object
              awaitingApproval:
                description: |-
                  The name of the step that waits for an approval. The admission policy refuses an approval of any other
                  step.
                nullable: true
                type: string
              batch:
                description: The batch that the rollout has come to, if the current step has batches.
                nullable: true
                properties:
                  count:
                    description: How many batches the step has.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  number:
                    description: The number of the current batch, counted from 1.
                    format: uint32
                    minimum: 0.0
                    type: integer
                required:
                - count
                - number
                type: object
              chart:
                description: The version and digest of the chart archive that Baton rendered.
                nullable: true
                properties:
                  digest:
                    description: The SHA-256 digest of the chart's archive.
                    type: string
                  version:
                    description: The version of the chart that Helm chose.
                    type: string
                required:
                - digest
                - version
                type: object
              checks:
                description: >-
                  The latest results of the last step that had checks. At most 50 are listed,
                  with the worst first.
                items:
                  description: A check's latest result in one cluster.
                  properties:
                    cluster:
                      description: |-
                        The name of the Cluster that the result is for. It is empty for compare and webhook checks, which have
                        one result for all the clusters.
                      type: string
                    failures:
                      description: How many failures count against the check's failureLimit.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    message:
                      description: The value that was measured, or the cause of the result.
                      type: string
                    name:
                      description: The name of the check.
                      type: string
                    result:
                      description: |-
                        The result of the latest run. Passed and Failed are verdicts. Pending means that there is no verdict
                        yet, NoData that the query found no series, NaN that a sample was not a number, and Error that the
                        check could not be run.
                      enum:
                      - Failed
                      - Error
                      - "NaN"
                      - NoData
                      - Pending
                      - Passed
                      type: string
                    step:
                      description: The name of the step at which the check ran.
                      type: string
                    time:
                      description: When the check last ran.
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
                description: The progress of each cluster in the rollout.
                items:
                  description: One cluster's part in a rollout.
                  properties:
                    achieved:
                      description: Whether the cluster has the objects, pods and traffic that are asked of it.
                      type: boolean
                    batch:
                      description: The number of the cluster's batch, if the current step has batches.
                      format: uint32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    name:
                      description: The name of the Cluster.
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
                        Why the rollout does not wait for this cluster. It is present until the cluster
                        has caught up.
                      nullable: true
                      type: string
                    step:
                      description: |-
                        The name of the step that this cluster follows. It is absent until a step selects the cluster, and
                        during an abort.
                      nullable: true
                      type: string
                  required:
                  - achieved
                  - name
                  type: object
                type: array
              conditions:
                description: |-
                  The Release's conditions. Ready, Reconciling and Stalled follow the kstatus convention. Healthy and
                  IncumbentHealthy give the health of each side. Forced and GatesSkipped record what was waived.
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
                description: The latest 64 entries of the Release's audit trail, with the oldest first.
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
              images:
                description: The images of this Release's workloads in all its clusters, at most 50.
                items:
                  type: string
                type: array
              incumbent:
                description: The release that this one replaces.
                nullable: true
                type: string
              incumbentImages:
                description: The images of the workloads that this Release replaces, at most 50.
                items:
                  type: string
                type: array
              message:
                description: |-
                  What is happening. If the rollout is held, it says what is at fault, in which cluster and why, and
                  then gives the commands to run.
                nullable: true
                type: string
              notes:
                description: |-
                  At most 50 notes on what Baton does differently from Helm or kubectl with this Release. Examples are
                  hooks that it does not run, and values that a chart made up and Baton keeps.
                items:
                  type: string
                type: array
              observedCommands:
                description: |-
                  The targetStep, aborted and annotations that this status describes, as JSON. It is needed because a
                  change of an annotation does not raise metadata.generation.
                nullable: true
                type: string
              observedGeneration:
                description: >-
                  The metadata.generation that this status describes. It is -1 until Baton has
                  seen the Release.
                format: int64
                nullable: true
                type: integer
              passedOver:
                description: The names of the steps that were passed over because they select no cluster.
                items:
                  type: string
                type: array
              phase:
                description: |-
                  Where the rollout stands, in one word. If the rollout is held, the phase says whether the contender,
                  the incumbent, a cluster or something else holds it.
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
                description: |-
                  Baton's copy of the baton.dev/record annotation, which holds its decisions about this Release. Baton
                  uses it if a tool removes the annotation.
                nullable: true
                type: string
              requiredStrategies:
                description: |-
                  The Strategies that this namespace requires. The next Release must use one of them. They are shown on
                  a Release that serves or is rolling out.
                items:
                  type: string
                type: array
              sadPods:
                description: A sample of at most 10 pods that are not healthy, from either side.
                items:
                  description: A pod that is not healthy.
                  properties:
                    cluster:
                      description: The name of the Cluster that the pod is in.
                      type: string
                    message:
                      description: More detail about why the pod is not healthy, such as an exit code.
                      type: string
                    name:
                      description: The name of the pod.
                      type: string
                    reason:
                      description: Why the pod is not healthy, in one word, such as CrashLoopBackOff.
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
                description: This Release's copy of the Strategy that spec.strategyRef names.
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
    selectableFields:
    - jsonPath: .status.phase
    - jsonPath: .spec.aborted
    served: true
    storage: true
    subresources:
      status: {}
