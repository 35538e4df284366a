# MariaDB on TLS alone. The preset runs FLUSH SSL after each change, as root with MARIADB_ROOT_PASSWORD.
# The user "app" logs in by certificate.
# It admits every certificate of its class, so that class serves only the namespace mariadb. For another, change the selector.
#   kubectl create namespace mariadb
#   kubectl label namespace mariadb podtls.io/injection=enabled
#   kubectl -n mariadb create secret generic mariadb --from-literal=password="$(openssl rand -hex 16)"
#   kubectl -n mariadb apply -f examples/mariadb
apiVersion: podtls.io/v1alpha1
kind: CredentialClass
metadata: { name: mariadb }
spec:
  namespaceSelector:
    matchLabels: { kubernetes.io/metadata.name: mariadb }
  source: { managedCA: {} }
---
apiVersion: v1
kind: ConfigMap
metadata: { name: mariadb }
data:
  users.sql: |
    CREATE USER app@'%' REQUIRE X509;
---
apiVersion: v1
kind: Service
metadata: { name: mariadb }
spec:
  selector: { app: mariadb }
  ports: [{ name: mysql, port: 3306 }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: mariadb }
spec:
  serviceName: mariadb
  selector:
    matchLabels: { app: mariadb }
  template:
    metadata:
      labels: { app: mariadb }
      annotations:
        podtls.io/inject: "true"
        podtls.io/app: mariadb
        podtls.io/class: mariadb
    spec:
      securityContext: { runAsUser: 999, runAsGroup: 999, fsGroup: 999 }
      containers:
        - name: mariadb
          image: mariadb:11.8
          command:
            - docker-entrypoint.sh
            - mariadbd
            - --require-secure-transport
            - --ssl-cert=/var/run/podtls/tls.crt
            - --ssl-key=/var/run/podtls/tls.key
            - --ssl-ca=/var/run/podtls/ca.crt
          env: [{ name: MARIADB_ROOT_PASSWORD, valueFrom: { secretKeyRef: { name: mariadb, key: password } } }]
          ports: [{ name: mysql, containerPort: 3306 }]
          # A TCP probe would count as a failed login each time.
          startupProbe:
            exec:
              command: [sh, -c, 'MYSQL_PWD=$MARIADB_ROOT_PASSWORD mariadb -h 127.0.0.1 -u root --ssl -e "DO 1"']
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 150
          volumeMounts:
            - { name: users, mountPath: /docker-entrypoint-initdb.d }
            - { name: data, mountPath: /var/lib/mysql }
      volumes: [{ name: users, configMap: { name: mariadb } }]
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 1Gi } }
