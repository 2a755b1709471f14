{{- $generated := randAlphaNum 16 }}
{{- $live := lookup "v1" "Secret" .Release.Namespace "password" }}
apiVersion: v1
kind: Secret
metadata: {name: password}
data:
  generated: {{ $generated | b64enc }}
  url: {{ printf "postgres://shop:%s@db" $generated | b64enc }}
  lookedUp: {{ dig "data" "lookedUp" (randAlphaNum 16 | b64enc) $live }}
  token: {{ .Values.token | b64enc }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: password}
data:
  round: {{ .Values.round | quote }}
