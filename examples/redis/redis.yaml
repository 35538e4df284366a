# Redis on TLS alone. The preset runs CONFIG SET after each change, with the password in REDIS_PASSWORD.
# It admits every certificate of its class, so that class serves only the namespace redis. For another, change the selector.
#   kubectl create namespace redis
#   kubectl label namespace redis podtls.io/injection=enabled
#   kubectl -n redis create secret generic redis --from-literal=password="$(openssl rand -hex 16)"
#   kubectl -n redis apply -f examples/redis
apiVersion: podtls.io/v1alpha1
kind: CredentialClass
metadata: { name: redis }
spec:
  namespaceSelector:
    matchLabels: { kubernetes.io/metadata.name: redis }
  source: { managedCA: {} }
---
apiVersion: v1
kind: Service
metadata: { name: redis }
spec:
  selector: { app: redis }
  ports: [{ name: redis, port: 6379 }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: redis }
spec:
  serviceName: redis
  selector:
    matchLabels: { app: redis }
  template:
    metadata:
      labels: { app: redis }
      annotations:
        podtls.io/inject: "true"
        podtls.io/app: redis
        podtls.io/class: redis
    spec:
      securityContext: { runAsUser: 999, fsGroup: 999 }
      containers:
        - name: redis
          image: redis:8
          command:
            - sh
            - -c
            - |
              exec redis-server --port 0 --tls-port 6379 --dir /data --appendonly yes --requirepass "$REDIS_PASSWORD" \
                --tls-cert-file /var/run/podtls/tls.crt \
                --tls-key-file /var/run/podtls/tls.key \
                --tls-ca-cert-file /var/run/podtls/ca.crt
          env: [{ name: REDIS_PASSWORD, valueFrom: { secretKeyRef: { name: redis, key: password } } }]
          ports: [{ name: redis, containerPort: 6379 }]
          readinessProbe: { tcpSocket: { port: redis }, periodSeconds: 2 }
          volumeMounts: [{ name: data, mountPath: /data }]
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 1Gi } }
