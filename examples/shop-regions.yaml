# One Application for clusters that differ. To see what each gets: baton plan examples/shop-regions.yaml
apiVersion: baton.dev/v1alpha1
kind: Cluster
metadata: {name: member-1}
spec:
  kubeconfigSecret: member-1
  region: eu
  vars: {database: db.eu.example.com}
---
apiVersion: baton.dev/v1alpha1
kind: Cluster
metadata: {name: member-2}
spec:
  kubeconfigSecret: member-2
  region: us
  vars: {database: db.us.example.com}
---
apiVersion: baton.dev/v1alpha1
kind: Application
metadata: {name: shop, namespace: shop}
spec:
  template:
    targetStep: production
    placement: {follow: true}
    strategy:
      mode: Incremental
      steps:
        - name: staging
          clusters: {matchLabels: {env: staging}}
          optional: true
          capacity: {incumbent: 0, contender: 100}
          traffic: {incumbent: 0, contender: 100}
        - name: production
          batch: 1
          soak: 10s
          capacity: {incumbent: 0, contender: 100}
          traffic: {incumbent: 0, contender: 100}
    overrides:
      - patches:
          - target: {kind: ConfigMap, name: settings}
            merge: {data: {DATABASE: "${cluster.vars.database}"}}
      - clusters: {matchLabels: {baton.dev/region: eu}}
        patches:
          - target: {kind: Deployment, name: web}
            merge: {spec: {replicas: 6}}
    manifests:
      - apiVersion: v1
        kind: ConfigMap
        metadata: {name: settings}
        data: {DATABASE: localhost}
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec:
          replicas: 2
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
        spec: {selector: {app: shop}, ports: [{port: 80, targetPort: 8080}]}
