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
            description: |-
              How the current step asks for traffic to be shared. Baton writes this for people to read, and takes no
              orders from it.
            properties:
              clusters:
                description: The weights that the step asks for in each cluster.
                items:
                  description: What is wanted in one cluster.
                  properties:
                    name:
                      description: The name of the Cluster.
                      type: string
                    releases:
                      description: >-
                        The weight of each release in this cluster. A release that is not listed gives
                        up its traffic.
                      items:
                        description: The weight of one release.
                        properties:
                          name:
                            description: The release, as its baton.dev/release label names it.
                            type: string
                          weight:
                            description: The release's traffic weight, relative to those of the other releases.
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
                description: |-
                  A counter that rises whenever what the rollout asks for changes. The status is current when it has the
                  same epoch.
                format: int64
                type: integer
            required:
            - clusters
            - epoch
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
                        description: The traffic of one release, as the EndpointSlices show it.
                        properties:
                          name:
                            description: The release, as its baton.dev/release label names it.
                            type: string
                          percent:
                            description: The release's serving pods, in percent of all the pods that serve.
                            format: uint32
                            minimum: 0.0
                            type: integer
                          serving:
                            description: How many of the release's pods are ready endpoints in the EndpointSlices.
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
                              description: The traffic of one release, as the EndpointSlices show it.
                              properties:
                                name:
                                  description: The release, as its baton.dev/release label names it.
                                  type: string
                                percent:
                                  description: The release's serving pods, in percent of all the pods that serve.
                                  format: uint32
                                  minimum: 0.0
                                  type: integer
                                serving:
                                  description: How many of the release's pods are ready endpoints in the EndpointSlices.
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
        title: TrafficTarget
        type: object
    served: true
    storage: true
    subresources:
      status: {}
