# PgBouncer in front of examples/postgresql, with certificates on both sides, which it rereads on SIGHUP.
# Clients log in by certificate as NAMESPACE/default, the subject that podtls gives this namespace's pods, and so does PgBouncer.
# Apply both examples in one namespace with the label podtls.io/injection=enabled.
apiVersion: v1
kind: Service
metadata: { name: pgbouncer }
spec:
  selector: { app: pgbouncer }
  ports: [{ name: postgresql, port: 6432 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: pgbouncer }
spec:
  selector:
    matchLabels: { app: pgbouncer }
  template:
    metadata:
      labels: { app: pgbouncer }
      annotations:
        podtls.io/inject: "true"
        podtls.io/app: pgbouncer
    spec:
      containers:
        - name: pgbouncer
          image: edoburu/pgbouncer:v1.25.2-p0
          # PgBouncer's files cannot refer to variables, so the shell writes them.
          command:
            - sh
            - -ec
            - |
              cd /etc/pgbouncer
              echo "\"$NAMESPACE/default\" \"\"" > users.txt
              cat > pgbouncer.ini <<END
              [databases]
              * = host=postgresql.$NAMESPACE.svc
              [pgbouncer]
              listen_addr = *
              listen_port = 6432
              unix_socket_dir =
              auth_type = cert
              auth_file = /etc/pgbouncer/users.txt
              client_tls_sslmode = verify-full
              client_tls_cert_file = /var/run/podtls/tls.crt
              client_tls_key_file = /var/run/podtls/tls.key
              client_tls_ca_file = /var/run/podtls/ca.crt
              server_tls_sslmode = verify-full
              server_tls_cert_file = /var/run/podtls/tls.crt
              server_tls_key_file = /var/run/podtls/tls.key
              server_tls_ca_file = /var/run/podtls/ca.crt
              END
              exec pgbouncer /etc/pgbouncer/pgbouncer.ini
          env: [{ name: NAMESPACE, valueFrom: { fieldRef: { fieldPath: metadata.namespace } } }]
          ports: [{ name: postgresql, containerPort: 6432 }]
          readinessProbe: { tcpSocket: { port: postgresql }, periodSeconds: 2 }
