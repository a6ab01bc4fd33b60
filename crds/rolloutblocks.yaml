# Generated from crates/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rolloutblocks.baton.dev
spec:
  group: baton.dev
  names:
    categories:
    - baton
    kind: RolloutBlock
    plural: rolloutblocks
    singular: rolloutblock
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.start
      name: Start
      type: string
    - jsonPath: .spec.end
      name: End
      type: string
    - jsonPath: .spec.schedule.cron
      name: Schedule
      type: string
    - jsonPath: .spec.message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A freeze on the rollouts of its namespace, or of every namespace if it is in
          baton-system.
        properties:
          spec:
            description: Why rollouts are frozen, and when.
            properties:
              end:
                description: "When the block ends, as an RFC 3339 time. It must be after start. Default: when the block is deleted."
                format: date-time
                nullable: true
                type: string
              message:
                description: >-
                  The reason for the freeze. Each Release that the block holds shows it in its
                  status.
                maxLength: 1024
                minLength: 1
                type: string
              schedule:
                description: |-
                  Makes the freeze recur. Between start and end, the block holds rollouts only at these times. Default:
                  all the time.
                nullable: true
                properties:
                  cron:
                    description: |-
                      When each freeze begins, in the five fields of cron. For example, `0 16 * * FRI` is every Friday at
                      16:00.
                    maxLength: 256
                    type: string
                  duration:
                    description: |-
                      How long each freeze lasts, such as 64h. It must be longer than zero. It is elapsed time, so a change
                      of the clocks moves the time of day at which the freeze ends.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration in whole h, m, s or ms, such as 15s, 10m or 1h30m
                      rule: >-
                        self != '' &&
                        self.matches('^([0-9]{1,4}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?([0-9]{1,6}ms)?$')
                  timeZone:
                    description: "The IANA time zone in which cron is read, such as Europe/Berlin. Default: UTC."
                    maxLength: 64
                    nullable: true
                    type: string
                required:
                - cron
                - duration
                type: object
                x-kubernetes-validations:
                - fieldPath: .duration
                  message: must be longer than zero
                  rule: self.duration.matches('[1-9]')
                - fieldPath: .cron
                  message: "must have five fields: minute, hour, day of the month, month and day of the week"
                  rule: self.cron.matches('^ *(@[a-z]+|([^ ]+ +){4}[^ ]+) *$')
              start:
                description: "When the block begins, as an RFC 3339 time such as 2030-12-24T00:00:00Z. Default: now."
                format: date-time
                nullable: true
                type: string
            required:
            - message
            type: object
            x-kubernetes-validations:
            - fieldPath: .end
              message: must be after start
              rule: "!has(self.start) || !has(self.end) || self.start < self.end"
        required:
        - spec
        title: RolloutBlock
        type: object
    served: true
    storage: true
