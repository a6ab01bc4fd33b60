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
            description: |-
              How many pods the current step asks for. Baton writes this for people to read, and takes no orders from
              it.
            properties:
              clusters:
                description: The sizes that the step asks for in each cluster.
                items:
                  description: What is wanted in one cluster.
                  properties:
                    name:
                      description: The name of the Cluster.
                      type: string
                    releases:
                      description: >-
                        The size of each release in this cluster. A release that is not listed goes to
                        zero.
                      items:
                        description: The size of one release.
                        properties:
                          name:
                            description: The release, as its baton.dev/release label names it.
                            type: string
                          percent:
                            description: The release's capacity, in percent of its full size.
                            format: uint32
                            minimum: 0.0
                            type: integer
                          scalePercent:
                            description: |-
                              The release's full size, in percent of the replicas in its manifests. The baton.dev/scale annotation
                              changes it.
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
                description: |-
                  A counter that rises whenever what the rollout asks for changes. The status is current when it has the
                  same epoch.
                format: int64
                type: integer
              forced:
                description: >-
                  Whether a person has forced the Release, so that it does not wait for the
                  incumbent's health.
                type: boolean
            required:
            - clusters
            - epoch
            - forced
            type: object
          status:
            description: What Baton found in the clusters.
            nullable: true
            properties:
              achieved:
                description: Whether every cluster has what the spec asks for.
                type: boolean
              clusters:
                description: What Baton found in each cluster.
                items:
                  description: What is in one cluster.
                  properties:
                    achieved:
                      description: Whether this cluster has what the spec asks for.
                      type: boolean
                    moreWorkloads:
                      description: How many of the cluster's workloads are left out of the list.
                      format: uint32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    name:
                      description: The name of the Cluster.
                      type: string
                    releases:
                      description: |-
                        What Baton found of each release in this cluster. It is absent when Baton has no current view of the
                        cluster.
                      items:
                        description: The pods of one release.
                        properties:
                          name:
                            description: The release, as its baton.dev/release label names it.
                            type: string
                          ready:
                            description: How many of the release's pods are ready and not crashing.
                            format: uint32
                            minimum: 0.0
                            type: integer
                          replicas:
                            description: How many replicas the release's workloads are set to now.
                            format: uint32
                            minimum: 0.0
                            type: integer
                          wanted:
                            description: |-
                              How many pods the step asks of this release. During a rollout, the counts leave out kept workloads,
                              unless the release has no others.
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
                      description: |-
                        The workloads in this cluster, with those that change first. In Full mode only Deployments are listed.
                        A status lists at most 1,000 workloads, which its clusters share equally.
                      items:
                        description: One workload in one cluster.
                        properties:
                          kind:
                            description: The kind of the workload.
                            enum:
                            - Deployment
                            - StatefulSet
                            - DaemonSet
                            type: string
                          name:
                            description: The workload's name in the manifests.
                            type: string
                          releases:
                            description: |-
                              What each release has of this workload, with the contender last. A kept workload lists only the
                              release that brought its revision.
                            items:
                              description: The pods that one release has of one workload.
                              properties:
                                morePods:
                                  description: >-
                                    How many of this release's pods in the workload are left out of the list of
                                    names.
                                  format: uint32
                                  minimum: 0.0
                                  nullable: true
                                  type: integer
                                name:
                                  description: The release, as its baton.dev/release label names it.
                                  type: string
                                pods:
                                  description: |-
                                    The names of the pods that have this release's revision and config. They are listed only during a
                                    rollout whose way is InPlace or Reload. At most 20 are named, and fewer if the status would have more
                                    than 2,000 names.
                                  items:
                                    type: string
                                  type: array
                                ready:
                                  description: How many of this release's pods in the workload are ready and not crashing.
                                  format: uint32
                                  minimum: 0.0
                                  type: integer
                                wanted:
                                  description: How many pods of this workload the step asks of this release.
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
                            description: |-
                              How the workload goes from the incumbent's revision to the contender's. Kept leaves its pods alone.
                              SideBySide runs a copy for each side. InPlace replaces pods within the one workload. Reload changes
                              the config of running pods, with no restart.
                            enum:
                            - Kept
                            - SideBySide
                            - InPlace
                            - Reload
                            type: string
                          why:
                            description: The reason why Baton chose that way for the workload.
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
                description: >-
                  The spec.epoch that this status answers. The status is current when the two are
                  equal.
                format: int64
                type: integer
              summary:
                description: The state of the first few clusters, in one line.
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
