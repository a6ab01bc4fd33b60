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
            description: A Release's objects and config, without Secret values.
            properties:
              outline:
                description: Gzipped, versioned JSON.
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
