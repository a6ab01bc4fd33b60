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
                    moreWorkloads:
                      description: How many workloads are not listed.
                      format: uint32
                      minimum: 0.0
                      nullable: true
                      type: integer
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
                            description: How many pods its workloads ask for now.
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
                    workloads:
                      description: >-
                        Each workload there, those that change first. The clusters of a status share
                        1,000 entries equally.
                      items:
                        description: One workload in one cluster.
                        properties:
                          kind:
                            description: Deployment, StatefulSet or DaemonSet.
                            enum:
                            - Deployment
                            - StatefulSet
                            - DaemonSet
                            type: string
                          name:
                            description: Its name in the manifests.
                            type: string
                          releases:
                            description: "What each release has of it, the contender last. A kept workload has one: the release that brought it."
                            items:
                              description: The pods that one release has of one workload.
                              properties:
                                morePods:
                                  description: How many of those pods are not named.
                                  format: uint32
                                  minimum: 0.0
                                  nullable: true
                                  type: integer
                                name:
                                  description: The release's label.
                                  type: string
                                pods:
                                  description: |-
                                    During a rollout in place: the pods that have this release's revision and config. At most 20 are
                                    named, and fewer if the status would have over 2,000 names.
                                  items:
                                    type: string
                                  type: array
                                ready:
                                  description: How many pods are ready and not crashing.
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
                              - wanted
                              type: object
                            type: array
                          way:
                            description: Kept, SideBySide, InPlace, or Reload for a change of config with no restart.
                            enum:
                            - Kept
                            - SideBySide
                            - InPlace
                            - Reload
                            type: string
                          why:
                            description: Why it goes that way.
                            type: string
                        required:
                        - kind
                        - name
                        - releases
                        - way
                        - why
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
