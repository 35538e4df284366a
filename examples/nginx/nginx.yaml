# Stock nginx, told of each new certificate by SIGHUP. The sidecar then checks what port 8443 serves.
# The master process is root, so the preset makes the sidecar root too in order to signal it. This passes Pod Security "baseline".
# It serves everyone. examples/mutual-tls has an nginx that checks its clients.
# Apply it in a namespace with the label podtls.io/injection=enabled.
apiVersion: v1
kind: ConfigMap
metadata: { name: nginx }
data:
  nginx.conf: |
    daemon off;
    error_log stderr;
    events {}
    http {
      access_log off;
      server {
        listen 8443 ssl;
        ssl_certificate /var/run/podtls/tls.crt;
        ssl_certificate_key /var/run/podtls/tls.key;
        ssl_protocols TLSv1.2 TLSv1.3;
        return 200 "hello\n";
      }
    }
---
apiVersion: v1
kind: Service
metadata: { name: nginx }
spec:
  selector: { app: nginx }
  ports: [{ name: https, port: 8443 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: nginx }
spec:
  selector:
    matchLabels: { app: nginx }
  template:
    metadata:
      labels: { app: nginx }
      annotations:
        podtls.io/inject: "true"
        podtls.io/app: nginx
        podtls.io/verify-port: "8443" # the preset's is 443
    spec:
      containers:
        - name: nginx
          image: nginx:stable
          command: [nginx, -c, /config/nginx.conf]
          ports: [{ name: https, containerPort: 8443 }]
          readinessProbe: { tcpSocket: { port: https }, periodSeconds: 2 }
          volumeMounts: [{ name: config, mountPath: /config }]
      volumes: [{ name: config, configMap: { name: nginx } }]
