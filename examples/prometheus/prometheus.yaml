# Prometheus finds pods through the API server and scrapes them by IP over mutual TLS, with no server_name and with
# full verification. It rereads its own certificate by itself. It also scrapes podtls and this namespace's sidecars.
# Apply it with target.yaml in a namespace with the label podtls.io/injection=enabled, and name that namespace in the binding.
# Its data needs a default StorageClass.
apiVersion: v1
kind: ServiceAccount
metadata: { name: prometheus }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: podtls-example-prometheus }
rules: [{ apiGroups: [""], resources: [pods], verbs: [list, watch] }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: podtls-example-prometheus }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podtls-example-prometheus }
subjects: [{ kind: ServiceAccount, name: prometheus, namespace: default }]
---
apiVersion: v1
kind: ConfigMap
metadata: { name: prometheus }
data:
  prometheus.yml: |
    global: { scrape_interval: 5s }
    scrape_configs:
      - job_name: mutual-tls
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
          - { source_labels: [__meta_kubernetes_pod_name], target_label: pod }
      - job_name: podtls
        kubernetes_sd_configs: [{ role: pod, namespaces: { own_namespace: true, names: [podtls] } }]
        relabel_configs:
          - source_labels: [__meta_kubernetes_pod_container_name, __meta_kubernetes_pod_container_port_name]
            regex: (issuer|webhook);metrics|podtls;podtls-metrics
            action: keep
          - { source_labels: [__meta_kubernetes_namespace], target_label: namespace }
          - { source_labels: [__meta_kubernetes_pod_name], target_label: pod }
          - { source_labels: [__meta_kubernetes_pod_container_name], target_label: container }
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
