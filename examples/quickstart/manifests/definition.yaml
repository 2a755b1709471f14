apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: languages.example.com
spec:
  group: example.com
  scope: Namespaced
  names: { kind: Language, plural: languages, singular: language }
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                code: { type: string }
