# Generated from crates/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rolloutbudgets.baton.dev
spec:
  group: baton.dev
  names:
    categories:
    - baton
    kind: RolloutBudget
    plural: rolloutbudgets
    singular: rolloutbudget
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.maxConcurrent
      name: Max
      type: integer
    - jsonPath: .status.moving
      name: Moving
      type: integer
    - jsonPath: .status.queued
      name: Queued
      type: integer
    - jsonPath: .status.failing
      name: Failing
      type: integer
    - jsonPath: .status.halted
      name: Halted
      type: boolean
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
        description: A cap on the rollouts that move at once. The rest are Queued.
        properties:
          spec:
            description: How many rollouts may move at once, and when the rest must stop.
            properties:
              maxConcurrent:
                description: How many applications may have a rollout moving.
                format: uint32
                maximum: 1000000.0
                minimum: 1.0
                type: integer
              maxFailures:
                description: "With this many applications failing, only their own corrected Releases start. Default: no limit."
                format: uint32
                maximum: 1000000.0
                minimum: 1.0
                nullable: true
                type: integer
              minInterval:
                description: The least time between two starts.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be a duration in whole h, m, s or ms, such as 15s, 10m or 1h30m
                  rule: >-
                    self != '' &&
                    self.matches('^([0-9]{1,4}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$')
              namespaceSelector:
                description: "The hub namespaces that it covers, by their labels. Default: all."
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
            required:
            - maxConcurrent
            type: object
          status:
            description: How the budget is being spent.
            nullable: true
            properties:
              failing:
                description: How many applications have a failing newest Release.
                format: uint32
                minimum: 0.0
                type: integer
              halted:
                description: Whether maxFailures has stopped the queue.
                type: boolean
              lastStart:
                description: When it last let a rollout start. Kept only under minInterval.
                format: date-time
                nullable: true
                type: string
              message:
                description: Which applications hold the slots, and which are failing.
                type: string
              moving:
                description: How many applications hold a slot.
                format: uint32
                minimum: 0.0
                type: integer
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              queued:
                description: How many applications wait for a slot.
                format: uint32
                minimum: 0.0
                type: integer
            required:
            - failing
            - halted
            - message
            - moving
            - queued
            type: object
        required:
        - spec
        title: RolloutBudget
        type: object
    served: true
    storage: true
    subresources:
      status: {}
