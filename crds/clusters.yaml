# Generated from crates/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusters.baton.dev
spec:
  group: baton.dev
  names:
    categories:
    - baton
    kind: Cluster
    plural: clusters
    singular: cluster
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.region
      name: Region
      type: string
    - jsonPath: .status.reachable
      name: Reachable
      type: boolean
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .spec.skipped
      name: Skipped
      type: string
    - jsonPath: .spec.draining
      name: Draining
      type: string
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
        description: A member cluster, which Baton installs applications in.
        properties:
          spec:
            description: How to reach the member, and what may be placed on it.
            properties:
              capabilities:
                description: What the cluster offers, such as gpu, for placement.
                items:
                  type: string
                maxItems: 256
                type: array
              clusterScopedNamespaces:
                description: |-
                  The namespaces whose Releases may install cluster-scoped objects here, or `*`. That can make
                  them admins of the cluster.
                items:
                  type: string
                maxItems: 10000
                type: array
              draining:
                description: >-
                  A reason to empty the cluster. Each application leaves it with its next
                  Release, or at once with placement.follow.
                maxLength: 1024
                nullable: true
                type: string
              kubeconfigSecret:
                description: |-
                  A Secret in baton-system with a kubeconfig under the key `kubeconfig` or `value`.
                  Leave it out for the hub itself.
                maxLength: 253
                minLength: 1
                nullable: true
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              namespaces:
                description: "The namespaces that may deploy here, or `*`. Default: all."
                items:
                  type: string
                maxItems: 10000
                nullable: true
                type: array
              prometheus:
                description: Where checks send their queries about this cluster.
                nullable: true
                properties:
                  address:
                    description: The URL before /api/v1/query, as the controller can reach it.
                    maxLength: 2048
                    pattern: ^https?://[^@?#\s]+$
                    type: string
                  secret:
                    description: |-
                      A Secret in baton-system with any of the keys `token`, `username` and `password`, `ca.crt`,
                      `tls.crt` and `tls.key`, and `header.NAME`.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  tokenSecret:
                    description: A Secret in baton-system with a bearer token under the key `token`.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - address
                type: object
              region:
                description: The region, for placement.
                maxLength: 63
                nullable: true
                type: string
              skipped:
                description: A reason for which no rollout waits for this cluster. It catches up when it can.
                maxLength: 1024
                nullable: true
                type: string
              unschedulable:
                default: false
                description: >-
                  True takes no new applications. Those that run here stay, and get their
                  releases.
                type: boolean
              vars:
                additionalProperties:
                  maxLength: 16384
                  type: string
                description: >-
                  What ${cluster.vars.KEY} stands for in overrides. Anyone who may read the
                  Cluster can see these.
                maxProperties: 256
                type: object
            type: object
          status:
            description: Whether Baton can work with the member.
            nullable: true
            properties:
              applications:
                description: >-
                  What Baton has installed in the member, when it was last reached. Absent if
                  that is nothing.
                nullable: true
                properties:
                  count:
                    description: How many applications there are.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  names:
                    description: The first 20, as <namespace>/<name>.
                    items:
                      type: string
                    type: array
                required:
                - count
                - names
                type: object
              clusterID:
                description: The UID of the member's kube-system namespace, when it was last reached.
                nullable: true
                type: string
              joinedAt:
                description: >-
                  Since when the Cluster has named this member. Of two Clusters with one member,
                  the later is the duplicate.
                format: date-time
                nullable: true
                type: string
              message:
                description: More about the reason.
                nullable: true
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              previousClusterID:
                description: The clusterID that it had before its kubeconfig was pointed at another member.
                nullable: true
                type: string
              reachable:
                description: >-
                  Whether the member answers, Baton's view of it is current, and the Cluster is
                  no duplicate.
                type: boolean
              reason:
                description: "Connected, or what is wrong: Unreachable, Timeout, Unauthorized, Forbidden, BadKubeconfig or Duplicate."
                type: string
              version:
                description: The member's Kubernetes version, when it was last reached.
                nullable: true
                type: string
            required:
            - reachable
            - reason
            type: object
        required:
        - spec
        title: Cluster
        type: object
    served: true
    storage: true
    subresources:
      status: {}
