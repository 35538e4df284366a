# A Redis and a client that both speak plain text, with mutual TLS between their sidecars. Redis is a cache here, and stores nothing.
# Only the service accounts shop and laptop of the namespace cache get in. For another namespace, change podtls.io/proxy-clients.
#   kubectl create namespace cache
#   kubectl label namespace cache podtls.io/injection=enabled
#   kubectl -n cache apply -f examples/plain-redis
apiVersion: v1
kind: Service
metadata: { name: redis }
spec:
  selector: { app: redis }
  ports: [{ name: tls-redis, port: 6380 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: redis }
spec:
  selector:
    matchLabels: { app: redis }
  template:
    metadata:
      labels: { app: redis }
      annotations:
        podtls.io/inject: "true"
        podtls.io/proxy: "6380:6379"
        podtls.io/proxy-clients: cache/shop, cache/laptop
    spec:
      securityContext: { runAsUser: 999 }
      containers:
        - name: redis
          image: redis:8
          # Redis sees clients come from the pod's IP, which protected mode would refuse. The sidecar decides who gets in.
          command: [redis-server, --bind, 127.0.0.1, --protected-mode, "no", --save, ""]
          ports: [{ name: tls-redis, containerPort: 6380 }]
          readinessProbe: { tcpSocket: { port: tls-redis }, periodSeconds: 2, timeoutSeconds: 5 }
