# A Node server that admits only clients of its own namespace, and rereads its files when the sidecar calls a hook on loopback.
# Apply it in a namespace with the label podtls.io/injection=enabled.
apiVersion: v1
kind: ConfigMap
metadata: { name: node }
data:
  server.mjs: |
    import { readFileSync } from 'node:fs';
    import http from 'node:http';
    import https from 'node:https';

    function files() {
      // One read gives a key and a chain that belong together, even during a swap.
      const pair = readFileSync('/var/run/podtls/tls-combined.pem');
      return { key: pair, cert: pair, ca: readFileSync('/var/run/podtls/ca.crt') };
    }

    const server = https.createServer({ ...files(), requestCert: true }, (request, response) => {
      // Every opted-in namespace can get a certificate of the class. Its common name is NAMESPACE/SERVICEACCOUNT.
      const name = request.socket.getPeerCertificate().subject.CN;
      if (name.startsWith(`${process.env.NAMESPACE}/`)) response.end(`hello, ${name}\n`);
      else response.writeHead(403).end();
    });
    server.listen(8443);

    const hook = http.createServer((request, response) => {
      server.setSecureContext(files());
      response.end();
    });
    hook.listen(8081, '127.0.0.1');
    process.on('SIGTERM', () => process.exit());
---
apiVersion: v1
kind: Service
metadata: { name: node }
spec:
  selector: { app: node }
  ports: [{ name: https, port: 8443 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: node }
spec:
  selector:
    matchLabels: { app: node }
  template:
    metadata:
      labels: { app: node }
      annotations:
        podtls.io/inject: "true"
        podtls.io/reload: http://127.0.0.1:8081/reload
        podtls.io/verify-port: "8443"
    spec:
      securityContext: { runAsUser: 1000 }
      containers:
        - name: node
          image: node:24-slim
          command: [node, /app/server.mjs]
          env: [{ name: NAMESPACE, valueFrom: { fieldRef: { fieldPath: metadata.namespace } } }]
          ports: [{ name: https, containerPort: 8443 }]
          readinessProbe: { tcpSocket: { port: https }, periodSeconds: 2 }
          volumeMounts: [{ name: app, mountPath: /app }]
      volumes: [{ name: app, configMap: { name: node } }]
