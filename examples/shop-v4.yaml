# A config canary: one line differs from shop-v3, and no pod restarts. To choose the pod that gets it first:
#   kubectl -n shop annotate release shop-v4 baton.dev/canary-pods=<pod>
apiVersion: baton.dev/v1alpha1
kind: Release
metadata:
  name: shop-v4
  namespace: shop
spec:
  application: shop
  strategy:
    mode: Incremental
    drain: 1s # short, for the demo; the default is 15s, and the overlap is as long
    steps:
      - name: named # at weight 0, only named pods change
        capacity: {incumbent: 100, contender: 1}
        traffic: {incumbent: 100, contender: 0}
      - name: half
        capacity: {incumbent: 50, contender: 50}
        traffic: {incumbent: 50, contender: 50}
      - name: full
        capacity: {incumbent: 0, contender: 100}
        traffic: {incumbent: 0, contender: 100}
  manifests:
    - apiVersion: v1
      kind: ConfigMap
      metadata:
        name: rules
        annotations: {baton.dev/config-mode: Reload} # web watches these files
      data:
        prices.yaml: |
          currency: EUR
          freeShippingFrom: 30
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web
      spec:
        replicas: 4
        strategy:
          rollingUpdate: {maxUnavailable: 2} # how many pods get other config at once
        selector:
          matchLabels: {app: shop}
        template:
          metadata:
            labels: {app: shop}
          spec:
            containers:
              - name: web
                image: shop:v3
                ports:
                  - containerPort: 8080
                volumeMounts:
                  - {name: rules, mountPath: /etc/rules}
            volumes:
              - name: rules
                configMap: {name: rules}
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: cart # unchanged, so it keeps its pod
      spec:
        selector:
          matchLabels: {app: cart}
        template:
          metadata:
            labels: {app: cart}
          spec:
            containers:
              - name: cart
                image: cart:v1
    - apiVersion: v1
      kind: Service
      metadata:
        name: shop
      spec:
        selector: {app: shop}
        ports:
          - port: 80
            targetPort: 8080
