{{- $first := eq .Values.round "1" }}
apiVersion: v1
kind: Secret
metadata:
  name: ignoring
stringData:
  random: {{ randAlpha 12 }}
  {{- if $first }}
  first: "yes"
  {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ignoring
spec:
  replicas: 0
  selector:
    matchLabels: { app: ignoring }
  template:
    metadata:
      labels: { app: ignoring }
    spec:
      {{- if $first }}
      serviceAccountName: first
      {{- end }}
      containers:
        - { name: main, image: example.test/app:1 }
