apiVersion: v1
kind: ConfigMap
metadata: {name: file}
data: {value: pinned}
