apiVersion: v1
kind: ConfigMap
metadata: {name: numbers}
data:
  round: {{ .Values.round | quote }}
  bare: "{{ .Values.inline }} {{ .Values.fromFile }} {{ .Values.own }} {{ .Values.negative }} {{ .Values.huge }}"
  converted: "{{ .Values.inline | int64 }} {{ mul .Values.fromFile 2 }} {{ .Values.ratio }}"
  json: {{ .Values.list | toJson | quote }}
  checksum: {{ .Values | toYaml | sha256sum | quote }}
