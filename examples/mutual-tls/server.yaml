# nginx, which requires a client certificate and serves only the service account "client" of the namespace "mtls".
# docs/get-started/mutual-tls.md walks through it.
apiVersion: v1
kind: ConfigMap
metadata: { name: server }
data:
  nginx.conf: |
    daemon off;
    error_log stderr;
    events {}
    http {
      access_log off;
      server {
        listen 8443 ssl;
        ssl_certificate        /var/run/podtls/tls.crt;
        ssl_certificate_key    /var/run/podtls/tls.key;
        ssl_client_certificate /var/run/podtls/ca.crt;
        ssl_verify_client      on;
        if ($ssl_client_s_dn != "CN=mtls/client") { return 403; }
        return 200 "hello, $ssl_client_s_dn\n";
      }
    }
---
apiVersion: v1
kind: Service
metadata: { name: server }
spec:
  selector: { app: server }
  ports: [{ name: https, port: 8443 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: server }
spec:
  selector:
    matchLabels: { app: server }
  template:
    metadata:
      labels: { app: server }
      annotations:
        podtls.io/inject: "true"
        podtls.io/reload: signal:HUP:nginx
        podtls.io/run-as-user: "0"
        podtls.io/verify-port: "8443"
    spec:
      containers:
        - name: nginx
          image: nginx:stable
          command: [nginx, -c, /config/nginx.conf]
          ports: [{ name: https, containerPort: 8443 }]
          readinessProbe: { tcpSocket: { port: https }, periodSeconds: 2 }
          volumeMounts: [{ name: config, mountPath: /config }]
      volumes: [{ name: config, configMap: { name: server } }]
