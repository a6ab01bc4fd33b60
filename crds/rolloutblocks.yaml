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
                description: "When it ends. Default: when it is deleted."
                format: date-time
                nullable: true
                type: string
              message:
                description: What the Releases that it holds are told.
                maxLength: 1024
                minLength: 1
                type: string
              start:
                description: "When it begins, as in 2030-12-24T00:00:00Z. Default: now."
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
