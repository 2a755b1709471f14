apiVersion: v1
kind: ConfigMap
metadata:
  name: killed-hook
  annotations:
    helm.sh/hook: post-install,post-upgrade
---
{{- if eq .Values.step "first" }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: dropped
{{- else }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: killed
spec:
  replicas: {{ eq .Values.step "stuck" | ternary 1 0 }}
  selector:
    matchLabels: { app: killed }
  template:
    metadata:
      labels: { app: killed }
    spec:
      containers:
        - { name: main, image: example.test/app:1 }
{{- end }}
