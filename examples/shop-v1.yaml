# A first release. It has one step, so it completes with no further command.
apiVersion: baton.dev/v1alpha1
kind: Release
metadata:
  name: shop-v1
  namespace: shop
spec:
  application: shop
  strategy:
    mode: Incremental
    drain: 1s # short, for the demo; the default is 15s, and the overlap is as long
    steps:
      - name: full
        capacity: {incumbent: 0, contender: 100}
        traffic: {incumbent: 0, contender: 100}
  manifests:
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web
      spec:
        replicas: 4
        selector:
          matchLabels: {app: shop}
        template:
          metadata:
            labels: {app: shop}
          spec:
            containers:
              - name: web
                image: shop:v1
                ports:
                  - containerPort: 8080
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: cart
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
