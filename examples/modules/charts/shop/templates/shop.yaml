apiVersion: v1
kind: ConfigMap
metadata:
  name: shop
data:
  bucket: {{ .Values.bucket | quote }}
  currency: {{ .Values.currency | quote }}
---
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  selector:
    app: shop
  ports:
    - port: 80
