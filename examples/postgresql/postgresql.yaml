# PostgreSQL, which insists on a 0600 key of its own user and rereads it on SIGHUP. One runAsUser for the pod gives both.
# Clients log in by certificate: the role NAMESPACE/default is the subject that podtls gives this namespace's pods.
# Apply it in a namespace with the label podtls.io/injection=enabled.
apiVersion: v1
kind: ConfigMap
metadata: { name: postgresql }
data:
  postgresql.conf: |
    listen_addresses = '*'
    unix_socket_directories = ''
    hba_file = '/config/pg_hba.conf'
    ssl = on
    ssl_cert_file = '/var/run/podtls/tls.crt'
    ssl_key_file = '/var/run/podtls/tls.key'
    ssl_ca_file = '/var/run/podtls/ca.crt'
  pg_hba.conf: |
    hostssl all all all cert
---
apiVersion: v1
kind: Service
metadata: { name: postgresql }
spec:
  selector: { app: postgresql }
  ports: [{ name: postgresql, port: 5432 }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: postgresql }
spec:
  serviceName: postgresql
  selector:
    matchLabels: { app: postgresql }
  template:
    metadata:
      labels: { app: postgresql }
      annotations:
        podtls.io/inject: "true"
        podtls.io/app: postgresql
    spec:
      securityContext: { runAsUser: 999, runAsGroup: 999, fsGroup: 999 }
      containers:
        - name: postgresql
          image: postgres:18
          command:
            - sh
            - -ec
            - |
              [ -e "$PGDATA/PG_VERSION" ] || initdb --username "$NAMESPACE/default"
              # The kubelet opens the folder to the fsGroup at each mount, and PostgreSQL refuses that.
              chmod 700 "$PGDATA"
              exec postgres -c config_file=/config/postgresql.conf
          env:
            - { name: PGDATA, value: /data/postgresql }
            - { name: NAMESPACE, valueFrom: { fieldRef: { fieldPath: metadata.namespace } } }
          ports: [{ name: postgresql, containerPort: 5432 }]
          readinessProbe: { tcpSocket: { port: postgresql }, periodSeconds: 2 }
          volumeMounts:
            - { name: config, mountPath: /config }
            - { name: data, mountPath: /data }
      volumes: [{ name: config, configMap: { name: postgresql } }]
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 1Gi } }
