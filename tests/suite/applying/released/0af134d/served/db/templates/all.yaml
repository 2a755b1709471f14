apiVersion: v1
kind: ConfigMap
metadata: {name: chart}
data: {value: pinned}
