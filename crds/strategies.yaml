# Generated from crates/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: strategies.baton.dev
spec:
  group: baton.dev
  names:
    categories:
    - baton
    kind: Strategy
    plural: strategies
    singular: strategy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .spec.requiredIn
      name: Required In
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A strategy that Releases name in strategyRef. Each takes a copy when it is
          bundled.
        properties:
          spec:
            description: |-
              The fields of a Release's strategy, and the namespaces that must use it. It may take at most 64 KiB as
              JSON.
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
              requiredIn:
                description: |-
                  A label selector for the hub namespaces whose Releases must use this Strategy. If several Strategies
                  select a namespace, a Release may use any of them. `{}` selects every namespace. Default: it is
                  required nowhere.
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
        required:
        - spec
        title: SharedStrategy
        type: object
    served: true
    storage: true
