apiVersion: example.com/v1
kind: Language
metadata:
  name: norwegian
spec:
  code: "no"
