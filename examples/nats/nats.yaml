# A NATS server on TLS alone, told of each new certificate by SIGHUP. It passes Pod Security "restricted".
# It admits every certificate of its class, so that class serves only the namespace nats. For another, change the selector.
#   kubectl create namespace nats
#   kubectl label namespace nats podtls.io/injection=enabled
#   kubectl -n nats apply -f examples/nats
apiVersion: podtls.io/v1alpha1
kind: CredentialClass
metadata: { name: nats }
spec:
  namespaceSelector:
    matchLabels: { kubernetes.io/metadata.name: nats }
  source: { managedCA: {} }
---
apiVersion: v1
kind: ConfigMap
metadata: { name: nats }
data:
  nats.conf: |
    port: 4222
    tls {
      cert_file: "/var/run/podtls/tls.crt"
      key_file: "/var/run/podtls/tls.key"
      ca_file: "/var/run/podtls/ca.crt"
      verify: true
    }
---
apiVersion: v1
kind: Service
metadata: { name: nats }
spec:
  selector: { app: nats }
  ports: [{ name: nats, port: 4222 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: nats }
spec:
  selector:
    matchLabels: { app: nats }
  template:
    metadata:
      labels: { app: nats }
      annotations:
        podtls.io/inject: "true"
        podtls.io/app: nats
        podtls.io/class: nats
    spec:
      securityContext: { runAsNonRoot: true, runAsUser: 1000, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: nats
          image: nats:2
          args: [--config, /config/nats.conf]
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
          ports: [{ name: nats, containerPort: 4222 }]
          readinessProbe: { tcpSocket: { port: nats }, periodSeconds: 2 }
          volumeMounts: [{ name: config, mountPath: /config }]
      volumes: [{ name: config, configMap: { name: nats } }]
