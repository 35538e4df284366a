# HAProxy, told of each new certificate by SIGUSR2. It admits only clients of its own namespace.
# Apply it in a namespace with the label podtls.io/injection=enabled.
apiVersion: v1
kind: ConfigMap
metadata: { name: haproxy }
data:
  haproxy.cfg: |
    global
      maxconn 1000
    defaults
      mode http
      timeout connect 5s
      timeout client 30s
      timeout server 30s
    frontend https
      bind :8443 ssl crt /var/run/podtls/tls-combined.pem ca-file /var/run/podtls/ca.crt verify required
      # Every opted-in namespace can get a certificate of the class. Its common name is NAMESPACE/SERVICEACCOUNT.
      http-request deny unless { ssl_c_s_dn(CN) -m beg "${NAMESPACE}/" }
      http-request return status 200 content-type text/plain string hello
---
apiVersion: v1
kind: Service
metadata: { name: haproxy }
spec:
  selector: { app: haproxy }
  ports: [{ name: https, port: 8443 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: haproxy }
spec:
  selector:
    matchLabels: { app: haproxy }
  template:
    metadata:
      labels: { app: haproxy }
      annotations:
        podtls.io/inject: "true"
        podtls.io/app: haproxy
    spec:
      securityContext: { runAsUser: 99 }
      containers:
        - name: haproxy
          image: haproxy:3.2
          command: [haproxy, -W, -db, -f, /config/haproxy.cfg]
          env: [{ name: NAMESPACE, valueFrom: { fieldRef: { fieldPath: metadata.namespace } } }]
          ports: [{ name: https, containerPort: 8443 }]
          readinessProbe: { tcpSocket: { port: https }, periodSeconds: 2 }
          volumeMounts: [{ name: config, mountPath: /config }]
      volumes: [{ name: config, configMap: { name: haproxy } }]
