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
            description: How Baton reaches the member cluster, and what may be placed on it.
            properties:
              capabilities:
                description: >-
                  What the cluster offers, such as gpu. A Release can ask for these in
                  placement.capabilities.
                items:
                  type: string
                maxItems: 256
                type: array
              clusterScopedNamespaces:
                description: |-
                  The namespaces whose Releases may install cluster-scoped objects in this cluster. `*` stands for every
                  namespace. Their deployers may be able to make themselves admins of the cluster. Default: none.
                items:
                  type: string
                maxItems: 10000
                type: array
              draining:
                description: |-
                  Set this to a reason to empty the cluster. Each application leaves the cluster with its next Release,
                  or at once if it has placement.follow.
                maxLength: 1024
                nullable: true
                type: string
              kubeconfigSecret:
                description: |-
                  The name of a Secret in baton-system that has the member's kubeconfig, under the key `kubeconfig` or
                  `value`. Leave it out if the member is the hub itself.
                maxLength: 253
                minLength: 1
                nullable: true
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              namespaces:
                description: |-
                  The namespaces whose Releases may deploy to this cluster. `*` stands for every namespace. Default:
                  every namespace.
                items:
                  type: string
                maxItems: 10000
                nullable: true
                type: array
              prometheus:
                description: The Prometheus to which checks send their queries about this cluster.
                nullable: true
                properties:
                  address:
                    description: The URL of the Prometheus as the controller can reach it, without /api/v1/query.
                    maxLength: 2048
                    pattern: ^https?://[^@?#\s]+$
                    type: string
                  secret:
                    description: |-
                      The name of a Secret in baton-system with credentials for the Prometheus. Each key is optional:
                      `token` for a bearer token, `username` and `password` for basic authentication, `ca.crt` for the
                      authorities to trust, `tls.crt` and `tls.key` for a client certificate, and `header.NAME` for the
                      value of a header.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  tokenSecret:
                    description: |-
                      The name of a Secret in baton-system that has a bearer token under the key `token`. Baton reads no
                      other key of it. If the field secret also gives a token, Baton uses that one.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - address
                type: object
              region:
                description: >-
                  The cluster's region. Placement matches it, and selectors see it as the label
                  baton.dev/region.
                maxLength: 63
                nullable: true
                type: string
              skipped:
                description: |-
                  Set this to a reason to stop every rollout from waiting for this cluster. Baton still writes to the
                  cluster, which catches up when it can.
                maxLength: 1024
                nullable: true
                type: string
              unschedulable:
                default: false
                description: |-
                  If true, the cluster takes no new applications. Those that already run here stay, and still get their
                  releases.
                type: boolean
              vars:
                additionalProperties:
                  maxLength: 16384
                  type: string
                description: |-
                  Variables for overrides, where `${cluster.vars.KEY}` stands for the value of KEY. There may be 256 of
                  them, each of at most 16,384 characters. Anyone who may read the Cluster or deploy to it can see them,
                  so put no password here.
                maxProperties: 256
                type: object
            type: object
          status:
            description: Whether Baton can work with the member cluster.
            nullable: true
            properties:
              applications:
                description: |-
                  The applications that Baton has installed in the member, as of the last time that it reached it. It is
                  absent if there are none.
                nullable: true
                properties:
                  count:
                    description: How many applications are installed in the member.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  names:
                    description: The first 20 applications, each as `NAMESPACE/NAME`.
                    items:
                      type: string
                    type: array
                required:
                - count
                - names
                type: object
              clusterID:
                description: |-
                  The UID of the member's kube-system namespace, as of the last time that Baton reached it. Baton uses
                  it to notice two Clusters that name the same member.
                nullable: true
                type: string
              joinedAt:
                description: |-
                  The time since which this Cluster has named this member. If two Clusters name one member, the one with
                  the later time is the duplicate.
                format: date-time
                nullable: true
                type: string
              message:
                description: More detail about the state of the connection.
                nullable: true
                type: string
              observedGeneration:
                description: The metadata.generation that this status describes.
                format: int64
                nullable: true
                type: integer
              previousClusterID:
                description: >-
                  The clusterID that this Cluster had before its kubeconfig was pointed at
                  another member.
                nullable: true
                type: string
              reachable:
                description: |-
                  True if the member answers, Baton's view of it is current, and this Cluster is not a duplicate of
                  another.
                type: boolean
              reason:
                description: |-
                  The state of the connection. It is Connected, or else what is wrong: Unreachable, Timeout,
                  Unauthorized, Forbidden, BadKubeconfig or Duplicate.
                type: string
              version:
                description: The member's Kubernetes version, as of the last time that Baton reached it.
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
