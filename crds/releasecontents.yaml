# Generated from crates/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: releasecontents.baton.dev
spec:
  group: baton.dev
  names:
    kind: ReleaseContent
    plural: releasecontents
    singular: releasecontent
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          What a Release installs, or adopts, in some of its clusters. Baton writes it
          for `baton diff`, and never reads it.
        properties:
          spec:
            description: |-
              A Release's objects and config, without Secret values. Baton writes it under the Release's name, and it is
              deleted with the Release. Each further bundle of the Release has one under the bundle's name, and so does
              what the Release adopts in each cluster.
            properties:
              outline:
                description: |-
                  The objects and config, as gzipped JSON with a version field. Reload config appears as a ConfigMap.
                  `baton diff` reads this.
                type: string
            required:
            - outline
            type: object
        required:
        - spec
        title: ReleaseContent
        type: object
    served: true
    storage: true
