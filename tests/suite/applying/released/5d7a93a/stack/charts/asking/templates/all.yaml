apiVersion: v1
kind: ConfigMap
metadata:
  name: asking
data:
  hasWidgets: {{ .Capabilities.APIVersions.Has "asked.example.com/v1" | quote }}
  isRecent: {{ semverCompare ">= 1.27-0" .Capabilities.KubeVersion.Version | quote }}
  revision: {{ .Release.Revision | quote }}
  random: {{ randAlpha 12 }}
