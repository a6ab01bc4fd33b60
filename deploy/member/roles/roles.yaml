# What Baton may do in a member. For further kinds, add a ClusterRole with the label below.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: baton-member
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {baton.dev/aggregate-to-member: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: baton-member-base
  labels: {baton.dev/aggregate-to-member: "true"}
rules:
  - apiGroups: [""]
    resources: [services, configmaps, secrets]
    verbs: [get, list, create, update, patch, delete, watch]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [get, list, create, update, patch, delete, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch, delete]
  # To replace a Ready pod of a StatefulSet or DaemonSet, within its disruption budget.
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, create]
  # To adopt a Deployment, and to change its template with no restart.
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list, patch]
  # The rest are kinds that Releases commonly have.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, create, update, patch]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, list, create, update, patch, delete]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [get, list, create, update, patch, delete]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [get, list, create, update, patch, delete]
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalers]
    verbs: [get, list, create, update, patch, delete]
  - apiGroups: [keda.sh]
    resources: [scaledobjects, triggerauthentications]
    verbs: [get, list, create, update, patch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, create, update, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses, networkpolicies]
    verbs: [get, list, create, update, patch, delete]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes, grpcroutes, backendtlspolicies]
    verbs: [get, list, create, update, patch, delete]
  # To have a mesh that reports no generation answer again.
  - apiGroups: [gateway.networking.k8s.io]
    resources: [httproutes/status, grpcroutes/status]
    verbs: [patch]
  - apiGroups: [monitoring.coreos.com]
    resources: [servicemonitors, podmonitors, prometheusrules]
    verbs: [get, list, create, update, patch, delete]
  # Without `escalate` and `bind`, these can grant only what Baton has itself.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [get, list, create, update, patch, delete]
