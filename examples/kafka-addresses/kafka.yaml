# Three brokers, addressed as Kafka's are: by pod IP, by a NodePort each, and by a shared bootstrap load balancer.
# The container is not Kafka. It is a small TLS server that logs the names it serves: kubectl -n kafka logs kafka-0
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: kafka, namespace: kafka }
spec:
  replicas: 3
  serviceName: kafka
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: kafka }
  template:
    metadata:
      labels: { app: kafka }
      annotations:
        podtls.io/inject: "true"
        podtls.io/class: kafka-brokers
        # A broker waits for its own NodePort Service. The load balancer's address is added whenever it comes.
        podtls.io/names: pod, services, external={pod}-ext, external
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: broker
          image: node:24-alpine
          command:
            - node
            - -e
            - |
              const fs = require('node:fs');
              const server = require('node:tls').createServer((socket) => socket.on('error', () => {}).end());
              function load() {
                const pem = fs.readFileSync('/var/run/podtls/tls-combined.pem');
                server.setSecureContext({ key: pem, cert: pem });
                console.log(new Date().toISOString(), new (require('node:crypto').X509Certificate)(pem).subjectAltName);
              }
              fs.watch('/var/run/podtls', (_, name) => name === '..data' && load());
              load();
              server.listen(9093);
              process.on('SIGTERM', () => process.exit());
          ports: [{ name: tls, containerPort: 9093 }]
          readinessProbe:
            tcpSocket: { port: tls }
            periodSeconds: 2
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
---
apiVersion: v1
kind: Service
metadata: { name: kafka, namespace: kafka }
spec:
  clusterIP: None
  selector: { app: kafka }
  ports: [{ port: 9093 }]
---
apiVersion: v1
kind: Service
metadata: { name: kafka-bootstrap, namespace: kafka }
spec:
  type: LoadBalancer
  selector: { app: kafka }
  ports: [{ port: 9093 }]
---
apiVersion: v1
kind: Service
metadata: { name: kafka-0-ext, namespace: kafka }
spec:
  type: NodePort
  selector: { statefulset.kubernetes.io/pod-name: kafka-0 }
  ports: [{ port: 9093 }]
---
apiVersion: v1
kind: Service
metadata: { name: kafka-1-ext, namespace: kafka }
spec:
  type: NodePort
  selector: { statefulset.kubernetes.io/pod-name: kafka-1 }
  ports: [{ port: 9093 }]
---
apiVersion: v1
kind: Service
metadata: { name: kafka-2-ext, namespace: kafka }
spec:
  type: NodePort
  selector: { statefulset.kubernetes.io/pod-name: kafka-2 }
  ports: [{ port: 9093 }]
