# An HTTPS app that knows nothing of podtls: it reads two files when it starts.
# Apply it in a namespace that has the label podtls.io/injection=enabled.
apiVersion: v1
kind: Pod
metadata:
  name: hello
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
      readinessProbe:
        tcpSocket: { port: 8443 }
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
