# Prometheus scrapes the namespace's https-metrics ports by pod IP, with full verification and its own certificate.
# It rereads that certificate and ca.crt by itself. Its data needs a default StorageClass.
apiVersion: v1
kind: ServiceAccount
metadata: { name: prometheus }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: prometheus }
rules: [{ apiGroups: [""], resources: [pods], verbs: [list, watch] }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: prometheus }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: prometheus }
subjects: [{ kind: ServiceAccount, name: prometheus }]
---
apiVersion: v1
kind: ConfigMap
metadata: { name: prometheus }
data:
  prometheus.yml: |
    global: { scrape_interval: 5s }
    scrape_configs:
      - job_name: exporters
        scheme: https
        tls_config:
          ca_file: /var/run/podtls/ca.crt
          cert_file: /var/run/podtls/tls.crt
          key_file: /var/run/podtls/tls.key
        kubernetes_sd_configs: [{ role: pod, namespaces: { own_namespace: true } }]
        relabel_configs:
          - source_labels: [__meta_kubernetes_pod_container_port_name, __meta_kubernetes_pod_ready]
            regex: https-metrics;true
            action: keep
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: prometheus }
spec:
  serviceName: prometheus
  selector:
    matchLabels: { app: prometheus }
  template:
    metadata:
      labels: { app: prometheus }
      annotations:
        podtls.io/inject: "true"
        podtls.io/usages: client
        podtls.io/on-trust-change: watched
    spec:
      serviceAccountName: prometheus
      securityContext: { runAsUser: 65534, fsGroup: 65534 }
      containers:
        - name: prometheus
          image: prom/prometheus:v3
          # Its API has no login, and would hand every pod what it has scraped. Reach it with kubectl port-forward prometheus-0 9090.
          command:
            [
              prometheus,
              --config.file=/config/prometheus.yml,
              --storage.tsdb.path=/data,
              "--web.listen-address=127.0.0.1:9090",
            ]
          readinessProbe:
            exec: { command: [wget, -qO-, "http://127.0.0.1:9090/-/ready"] }
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            - { name: config, mountPath: /config }
            - { name: data, mountPath: /data }
      volumes: [{ name: config, configMap: { name: prometheus } }]
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 1Gi } }
