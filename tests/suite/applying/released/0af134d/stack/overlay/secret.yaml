apiVersion: v1
kind: Secret
metadata: {name: overlay}
stringData: {password: not-a-real-password}
