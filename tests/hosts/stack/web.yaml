# A server that prefers a worker, and a client on every host.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  selector:
    matchLabels: { app: web }
  template:
    metadata:
      labels: { app: web }
    spec:
      terminationGracePeriodSeconds: 1
      tolerations:
        - { key: node-role.kubernetes.io/control-plane, operator: Exists }
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions:
                  - { key: tier, operator: In, values: [web] }
      containers:
        - name: web
          image: example.test/busybox:1
          args: [sh, -c, 'busybox mkdir /www && echo "hello from $NODE" >/www/index.html && exec busybox httpd -f -p 8080 -h /www']
          env:
            - { name: NODE, valueFrom: { fieldRef: { fieldPath: spec.nodeName } } }
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector: { app: web }
  ports:
    - { port: 80, targetPort: 8080 }
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: client
spec:
  selector:
    matchLabels: { app: client }
  template:
    metadata:
      labels: { app: client }
    spec:
      terminationGracePeriodSeconds: 1
      tolerations:
        - { operator: Exists }
      containers:
        - name: client
          image: example.test/busybox:1
          args: [sleep, "2147483647"]
