# Generated from crates/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: webhooks.baton.dev
spec:
  group: baton.dev
  names:
    categories:
    - baton
    kind: Webhook
    plural: webhooks
    singular: webhook
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.format
      name: Format
      type: string
    - jsonPath: .status.ready
      name: Ready
      type: boolean
    - jsonPath: .status.backlog
      name: Backlog
      type: integer
    - jsonPath: .status.dropped
      name: Dropped
      type: integer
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
        description: An HTTP endpoint that is told of Releases' events, or is asked as a check.
        properties:
          spec:
            description: The endpoint that Baton calls, and the events that it sends there.
            properties:
              events:
                description: |-
                  The events of the audit trail that the Webhook gets. Default: none, which suits a Webhook that is only
                  a check.
                items:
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
                  - Advanced
                  - AllowedUninstall
                  - Annotated
                  - ApprovalRequested
                  - Approved
                  - AskedToAbort
                  - BatchStarted
                  - Created
                  - Deleted
                  - Forced
                  - NamedPods
                  - OverrodeBlock
                  - Retried
                  - RolledBack
                  - Scaled
                  - Shipped
                  - SkippedClusters
                  - SkippedGates
                  - StepAchieved
                  - StepPassedOver
                  - Suspended
                  - WentBack
                  - Withdrew
                  type: string
                maxItems: 64
                type: array
              format:
                default: CloudEvents
                description: |-
                  The format of a notification. CloudEvents sends one structured CloudEvent. Slack sends a message for
                  an incoming webhook. Only CloudEvents can be used as a check.
                enum:
                - CloudEvents
                - Slack
                type: string
              namespaceSelector:
                description: |-
                  A label selector for the hub namespaces whose events the Webhook gets, and whose Releases may use it
                  as a check. Default: every namespace.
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
              secret:
                description: |-
                  The name of a Secret in baton-system. Its key `url` has the address to call. Its optional key
                  `signingKey` has the key with which Baton signs each call.
                maxLength: 253
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
            required:
            - secret
            type: object
          status:
            description: >-
              How the delivery of notifications is going. Baton writes it at most every 2
              seconds.
            nullable: true
            properties:
              backlog:
                description: How many events are waiting to be delivered.
                format: uint32
                minimum: 0.0
                type: integer
              dropped:
                description: How many events Baton has dropped because the backlog was full.
                format: uint32
                minimum: 0.0
                type: integer
              message:
                description: Why the Webhook is not ready, if it is not.
                type: string
              observedGeneration:
                description: The metadata.generation that this status describes.
                format: int64
                nullable: true
                type: integer
              ready:
                description: >-
                  True if the Secret can be used, no delivery is failing, and the backlog has
                  room.
                type: boolean
            required:
            - backlog
            - dropped
            - message
            - ready
            type: object
        required:
        - spec
        title: Webhook
        type: object
    served: true
    storage: true
    subresources:
      status: {}
