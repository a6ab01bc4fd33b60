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
                description: |-
                  How many applications may have a rollout moving at once. Each holds one slot, and the others are
                  Queued.
                format: uint32
                maximum: 1000000.0
                minimum: 1.0
                type: integer
              maxFailures:
                description: |-
                  The number of failing applications at which the queue halts. A failing application's own next Release
                  may still start. Default: no limit.
                format: uint32
                maximum: 1000000.0
                minimum: 1.0
                nullable: true
                type: integer
              minInterval:
                description: "The shortest time between the starts of two rollouts, such as 10s. Default: none."
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be a duration in whole h, m, s or ms, such as 15s, 10m or 1h30m
                  rule: >-
                    self != '' &&
                    self.matches('^([0-9]{1,4}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$')
              namespaceSelector:
                description: "A label selector for the hub namespaces that the budget covers. Default: every namespace."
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
            required:
            - maxConcurrent
            type: object
          status:
            description: How the budget is being used. Baton writes it at most once a second.
            nullable: true
            properties:
              failing:
                description: |-
                  How many applications are failing. An application fails while its newest started Release is
                  ContenderUnhealthy or Degraded, or was aborted by onFailure.
                format: uint32
                minimum: 0.0
                type: integer
              halted:
                description: Whether the queue is halted because maxFailures applications are failing.
                type: boolean
              lastStart:
                description: >-
                  When the budget last let a rollout start. Baton records it only if minInterval
                  is set.
                format: date-time
                nullable: true
                type: string
              message:
                description: >-
                  The names of up to ten applications that hold slots, and of up to ten that are
                  failing.
                type: string
              moving:
                description: How many applications hold a slot.
                format: uint32
                minimum: 0.0
                type: integer
              observedGeneration:
                description: The metadata.generation that this status describes.
                format: int64
                nullable: true
                type: integer
              queued:
                description: How many applications are waiting for a slot.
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
