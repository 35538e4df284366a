# An mTLS server that was written for smallstep autocert. Only its annotations have changed:
# it still finds site.crt, site.key and root.crt in /var/run/autocert.step.sm. It admits clients by a DNS name in its own
# namespace, which the certificates of both have.
# Apply class.yaml first, and this in a namespace labelled podtls.io/injection=enabled.
apiVersion: v1
kind: Service
metadata:
  name: hello
spec:
  selector: { app: hello }
  ports:
    - port: 8443
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hello
spec:
  selector:
    matchLabels: { app: hello }
  template:
    metadata:
      labels: { app: hello }
      annotations:
        # Before: autocert.step.sm/name: hello.NAMESPACE.svc.cluster.local
        podtls.io/inject: "true"
        podtls.io/class: from-autocert
        podtls.io/mount-path: /var/run/autocert.step.sm
        podtls.io/file-names: tls.crt=site.crt, tls.key=site.key, ca.crt=root.crt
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
              const read = (name) => require('node:fs').readFileSync('/var/run/autocert.step.sm/' + name);
              const files = () => ({ cert: read('site.crt'), key: read('site.key'), ca: read('root.crt') });
              const isOurs = (name) => ['svc', 'pod'].some((kind) => name.endsWith(`.${process.env.NAMESPACE}.${kind}.cluster.local`));
              const server = require('node:https').createServer({ ...files(), requestCert: true }, (request, response) => {
                const { subject, subjectaltname = '' } = request.socket.getPeerCertificate();
                if (subjectaltname.split(', ').some(isOurs)) response.end('Hello, ' + subject.CN + '\n');
                else response.writeHead(403).end();
              });
              server.listen(8443);
              setInterval(() => server.setSecureContext(files()), 15000);
              process.on('SIGTERM', () => process.exit());
          env: [{ name: NAMESPACE, valueFrom: { fieldRef: { fieldPath: metadata.namespace } } }]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
