# An HTTPS app that knows nothing of podtls: it reads two files when it starts, and never again. podtls sees that, and
# replaces the pods one at a time before their certificates expire. With two replicas, one is always serving.
# Apply it in a namespace that has the label podtls.io/injection=enabled.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hello
spec:
  replicas: 2
  selector:
    matchLabels: { app: hello }
  template:
    metadata:
      labels: { app: hello }
      annotations:
        podtls.io/inject: "true"
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: app
          image: node:24-slim
          command:
            - node
            - -e
            - |
              const read = (file) => require('fs').readFileSync('/var/run/podtls/' + file);
              require('https')
                .createServer({ cert: read('tls.crt'), key: read('tls.key') }, (request, response) => response.end('hello\n'))
                .listen(8443);
              process.on('SIGTERM', () => process.exit());
          ports: [{ name: https, containerPort: 8443 }]
          readinessProbe:
            tcpSocket: { port: https }
            periodSeconds: 2
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
---
apiVersion: v1
kind: Service
metadata:
  name: hello
spec:
  selector: { app: hello }
  ports: [{ port: 8443 }]
