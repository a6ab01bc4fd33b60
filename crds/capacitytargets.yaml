# Generated from crates/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: capacitytargets.baton.dev
spec:
  group: baton.dev
  names:
    categories:
    - baton
    kind: CapacityTarget
    plural: capacitytargets
    singular: capacitytarget
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.epoch
      name: Epoch
      type: integer
    - jsonPath: .status.achieved
      name: Achieved
      type: boolean
    - jsonPath: .status.summary
      name: Clusters
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          The size that a rollout wants for each release in each cluster. Written by
          Baton.
        properties:
          spec:
            description: How many pods the current step wants.
            properties:
              clusters:
                description: What is wanted in each cluster.
                items:
                  description: What is wanted in one cluster.
                  properties:
                    name:
                      description: The Cluster's name.
                      type: string
                    releases:
                      description: The size of each release. Any other goes to zero.
                      items:
                        description: The size of one release.
                        properties:
                          name:
                            description: The value of its baton.dev/release label.
                            type: string
                          percent:
                            description: Percent of its full size.
                            format: uint32
                            minimum: 0.0
                            type: integer
                          scalePercent:
                            description: Its full size, in percent of the replicas in its manifests.
                            format: uint32
                            minimum: 0.0
                            type: integer
                        required:
                        - name
                        - percent
                        - scalePercent
                        type: object
                      type: array
                  required:
                  - name
                  - releases
                  type: object
                type: array
              epoch:
                description: Rises with each change. The status is current when it has the same epoch.
                format: int64
                type: integer
              forced:
                description: Whether a person has waived the incumbent's health.
                type: boolean
            required:
            - clusters
            - epoch
            - forced
            type: object
          status:
            description: What is there.
            nullable: true
            properties:
              achieved:
                description: Whether every cluster has what the spec wants.
                type: boolean
              clusters:
                description: What is in each cluster.
                items:
                  description: What is in one cluster.
                  properties:
                    achieved:
                      description: Whether it has what the spec wants.
                      type: boolean
                    name:
                      description: The Cluster's name.
                      type: string
                    releases:
                      description: Each release there. Absent when Baton has no current view of the cluster.
                      items:
                        description: The pods of one release.
                        properties:
                          name:
                            description: The value of its baton.dev/release label.
                            type: string
                          ready:
                            description: How many pods are ready and not crashing.
                            format: uint32
                            minimum: 0.0
                            type: integer
                          replicas:
                            description: How many pods its Deployments ask for now.
                            format: uint32
                            minimum: 0.0
                            type: integer
                          wanted:
                            description: How many pods the step wants.
                            format: uint32
                            minimum: 0.0
                            type: integer
                        required:
                        - name
                        - ready
                        - replicas
                        - wanted
                        type: object
                      nullable: true
                      type: array
                  required:
                  - achieved
                  - name
                  type: object
                type: array
              epoch:
                description: The epoch of the spec that this status answers.
                format: int64
                type: integer
              summary:
                description: The first few clusters, in one line.
                type: string
            required:
            - achieved
            - clusters
            - epoch
            - summary
            type: object
        required:
        - spec
        title: CapacityTarget
        type: object
    served: true
    storage: true
    subresources:
      status: {}
