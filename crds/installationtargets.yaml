# Generated from crates/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: installationtargets.baton.dev
spec:
  group: baton.dev
  names:
    categories:
    - baton
    kind: InstallationTarget
    plural: installationtargets
    singular: installationtarget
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
        description: The releases that a rollout wants installed in each cluster. Written by Baton.
        properties:
          spec:
            description: What the current step wants installed.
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
                      description: The releases to keep. Any other is wound down and removed.
                      items:
                        description: A release to keep.
                        properties:
                          bundle:
                            description: The Secret in baton-system that holds its objects.
                            type: string
                          name:
                            description: The value of its baton.dev/release label.
                            type: string
                        required:
                        - bundle
                        - name
                        type: object
                      type: array
                    stage:
                      description: Rolling, Complete, Aborting, or Leaving when the application is being removed.
                      type: string
                    suspended:
                      description: Whether Baton only reports, and writes nothing there.
                      type: boolean
                  required:
                  - name
                  - releases
                  - stage
                  - suspended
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
                        description: What is installed.
                        properties:
                          deployments:
                            description: How many workloads it has there, of any kind. A kept one counts for both sides.
                            format: uint32
                            minimum: 0.0
                            type: integer
                          name:
                            description: The value of its baton.dev/release label.
                            type: string
                        required:
                        - deployments
                        - name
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
                              description: One release's version of a workload.
                              properties:
                                name:
                                  description: The release's label.
                                  type: string
                              required:
                              - name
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
        title: InstallationTarget
        type: object
    served: true
    storage: true
    subresources:
      status: {}
