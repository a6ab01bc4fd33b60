# A release in three steps. It stops at the first; raise spec.targetStep to go on:
#   kubectl -n shop patch release shop-v2 --type=merge -p '{"spec":{"targetStep":"canary"}}'
apiVersion: baton.dev/v1alpha1
kind: Release
metadata:
  name: shop-v2
  namespace: shop
spec:
  application: shop
  strategy:
    mode: Incremental
    drain: 1s # short, for the demo; the default is 15s, and the overlap is as long
    steps:
      - name: staging
        capacity: {incumbent: 100, contender: 1}
        traffic: {incumbent: 100, contender: 0}
      - name: canary
        capacity: {incumbent: 50, contender: 50}
        traffic: {incumbent: 50, contender: 50}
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
                image: shop:v2
                ports:
                  - containerPort: 8080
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
