# Ships a new Release whenever the template or the ConfigMap changes.
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: shop}
data:
  GREETING: hello
---
apiVersion: baton.dev/v1alpha1
kind: Application
metadata: {name: shop, namespace: shop}
spec:
  template:
    targetStep: full
    config:
      - {kind: ConfigMap, name: settings}
    strategy:
      mode: Incremental
      drain: 1s
      onFailure: Abort
      steps:
        - name: canary
          capacity: {incumbent: 75, contender: 25}
          traffic: {incumbent: 75, contender: 25}
        - name: full
          capacity: {incumbent: 0, contender: 100}
          traffic: {incumbent: 0, contender: 100}
    manifests:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec:
          replicas: 4
          selector: {matchLabels: {app: shop}}
          template:
            metadata: {labels: {app: shop}}
            spec:
              containers:
                - name: web
                  image: shop:v1
                  envFrom: [{configMapRef: {name: settings}}]
      - apiVersion: v1
        kind: Service
        metadata: {name: shop}
        spec:
          selector: {app: shop}
          ports: [{port: 80, targetPort: 8080}]
---
apiVersion: baton.dev/v1alpha1
kind: RolloutBudget
metadata: {name: everywhere}
spec:
  maxConcurrent: 5
  maxFailures: 3
