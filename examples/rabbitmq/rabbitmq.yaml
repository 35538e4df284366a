# RabbitMQ on TLS alone. Erlang notices new files by itself, within two minutes, so certificates must live ten minutes or more.
# Key and certificate come from one file, so that its cache never holds halves of two pairs. The user "admin" replaces "guest".
# It admits every certificate of its class, so that class serves only the namespace rabbitmq. For another, change the selector.
#   kubectl create namespace rabbitmq
#   kubectl label namespace rabbitmq podtls.io/injection=enabled
#   kubectl -n rabbitmq create secret generic rabbitmq --from-literal=password="$(openssl rand -hex 16)"
#   kubectl -n rabbitmq apply -f examples/rabbitmq
apiVersion: podtls.io/v1alpha1
kind: CredentialClass
metadata: { name: rabbitmq }
spec:
  namespaceSelector:
    matchLabels: { kubernetes.io/metadata.name: rabbitmq }
  source: { managedCA: {} }
---
apiVersion: v1
kind: ConfigMap
metadata: { name: rabbitmq }
data:
  rabbitmq.conf: |
    listeners.tcp = none
    listeners.ssl.default = 5671
    ssl_options.cacertfile = /var/run/podtls/ca.crt
    ssl_options.certfile = /var/run/podtls/tls-combined.pem
    ssl_options.keyfile = /var/run/podtls/tls-combined.pem
    ssl_options.verify = verify_peer
    ssl_options.fail_if_no_peer_cert = true
    log.console = true
---
apiVersion: v1
kind: Service
metadata: { name: rabbitmq }
spec:
  selector: { app: rabbitmq }
  ports: [{ name: amqps, port: 5671 }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: rabbitmq }
spec:
  serviceName: rabbitmq
  selector:
    matchLabels: { app: rabbitmq }
  template:
    metadata:
      labels: { app: rabbitmq }
      annotations:
        podtls.io/inject: "true"
        podtls.io/app: rabbitmq
        podtls.io/class: rabbitmq
    spec:
      securityContext: { runAsUser: 999, runAsGroup: 999, fsGroup: 999 }
      containers:
        - name: rabbitmq
          image: rabbitmq:4
          command: [rabbitmq-server]
          env:
            - { name: RABBITMQ_CONFIG_FILE, value: /config/rabbitmq.conf }
            - { name: RABBITMQ_DEFAULT_USER, value: admin }
            - { name: RABBITMQ_DEFAULT_PASS, valueFrom: { secretKeyRef: { name: rabbitmq, key: password } } }
          ports: [{ name: amqps, containerPort: 5671 }]
          readinessProbe: { tcpSocket: { port: amqps }, periodSeconds: 2 }
          volumeMounts:
            - { name: config, mountPath: /config }
            # Erlang's cookie stays outside the claim, since it refuses the mode that an fsGroup gives it.
            - { name: data, mountPath: /var/lib/rabbitmq/mnesia }
      volumes: [{ name: config, configMap: { name: rabbitmq } }]
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 1Gi } }
