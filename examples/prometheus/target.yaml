# Something to scrape: nginx, which admits only its namespace's Prometheus and has one metric, the serial of that client's certificate.
# It keeps no connection open, so each scrape is a new handshake. It runs as one non-root user, whom the sidecar joins.
apiVersion: v1
kind: ConfigMap
metadata: { name: target }
data:
  nginx.conf: |
    daemon off;
    error_log stderr;
    pid /tmp/nginx.pid;
    events {}
    http {
      access_log off;
      client_body_temp_path /tmp/body;
      proxy_temp_path /tmp/proxy;
      fastcgi_temp_path /tmp/fastcgi;
      uwsgi_temp_path /tmp/uwsgi;
      scgi_temp_path /tmp/scgi;
      server {
        listen 8443 ssl;
        keepalive_timeout 0;
        ssl_certificate /var/run/podtls/tls.crt;
        ssl_certificate_key /var/run/podtls/tls.key;
        ssl_client_certificate /var/run/podtls/ca.crt;
        ssl_verify_client on;
        include /tmp/scraper.conf;
        if ($ssl_client_s_dn != $scraper) { return 403; }
        return 200 'scraper_info{subject="$ssl_client_s_dn",serial="$ssl_client_serial"} 1\n';
      }
    }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: target }
spec:
  selector:
    matchLabels: { app: target }
  template:
    metadata:
      labels: { app: target }
      annotations:
        podtls.io/inject: "true"
        podtls.io/reload: signal:HUP:nginx
        podtls.io/verify-port: "8443"
    spec:
      securityContext: { runAsUser: 101 }
      containers:
        - name: nginx
          image: nginx:stable
          command:
            - sh
            - -ec
            - |
              echo "set \$scraper CN=$NAMESPACE/prometheus;" > /tmp/scraper.conf
              exec nginx -e stderr -c /config/nginx.conf
          env: [{ name: NAMESPACE, valueFrom: { fieldRef: { fieldPath: metadata.namespace } } }]
          ports: [{ name: https-metrics, containerPort: 8443 }]
          readinessProbe: { tcpSocket: { port: https-metrics }, periodSeconds: 2, timeoutSeconds: 5 }
          volumeMounts: [{ name: config, mountPath: /config }]
      volumes: [{ name: config, configMap: { name: target } }]
