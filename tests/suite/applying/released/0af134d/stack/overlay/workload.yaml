apiVersion: apps/v1
kind: Deployment
metadata: {name: overlay}
spec:
  replicas: 0
  selector: {matchLabels: {app: overlay}}
  template:
    metadata: {labels: {app: overlay}}
    spec:
      containers:
        - name: main
          image: example.test/overlay:1
          envFrom: [{configMapRef: {name: hashed}}, {secretRef: {name: overlay}}]
