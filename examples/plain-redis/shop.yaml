# The client of redis.yaml. It dials its own loopback, and knows nothing of TLS.
apiVersion: v1
kind: ServiceAccount
metadata: { name: shop }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: shop }
spec:
  selector:
    matchLabels: { app: shop }
  template:
    metadata:
      labels: { app: shop }
      annotations:
        podtls.io/inject: "true"
        podtls.io/connect: "6379:redis:6380"
    spec:
      serviceAccountName: shop
      securityContext: { runAsUser: 999 }
      containers:
        - name: shop
          image: redis:8
          command: [sh, -c, "while sleep 2; do redis-cli incr visits; done"]
