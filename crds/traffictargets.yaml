# Generated from crates/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: traffictargets.baton.dev
spec:
  group: baton.dev
  names:
    categories:
    - baton
    kind: TrafficTarget
    plural: traffictargets
    singular: traffictarget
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
          The traffic that a rollout wants for each release in each cluster. Written by
          Baton.
        properties:
          spec:
            description: How the current step wants traffic shared.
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
                      description: The weight of each release. Any other gives its traffic up.
                      items:
                        description: The weight of one release.
                        properties:
                          name:
                            description: The value of its baton.dev/release label.
                            type: string
                          weight:
                            description: Its weight.
                            format: uint32
                            minimum: 0.0
                            type: integer
                        required:
                        - name
                        - weight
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
            required:
            - clusters
            - epoch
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
                        description: The traffic of one release, as the EndpointSlices show it.
                        properties:
                          name:
                            description: The value of its baton.dev/release label.
                            type: string
                          percent:
                            description: Those pods, in percent of all that serve.
                            format: uint32
                            minimum: 0.0
                            type: integer
                          serving:
                            description: How many of its pods are ready endpoints.
                            format: uint32
                            minimum: 0.0
                            type: integer
                        required:
                        - name
                        - percent
                        - serving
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
                              description: The traffic of one release, as the EndpointSlices show it.
                              properties:
                                name:
                                  description: The value of its baton.dev/release label.
                                  type: string
                                percent:
                                  description: Those pods, in percent of all that serve.
                                  format: uint32
                                  minimum: 0.0
                                  type: integer
                                serving:
                                  description: How many of its pods are ready endpoints.
                                  format: uint32
                                  minimum: 0.0
                                  type: integer
                              required:
                              - name
                              - percent
                              - serving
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
        title: TrafficTarget
        type: object
    served: true
    storage: true
    subresources:
      status: {}
