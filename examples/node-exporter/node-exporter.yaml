# An exporter that speaks plain HTTP on loopback. The sidecar serves it over TLS on the same port of the pod's IPs, to
# Prometheus alone. Apply it with prometheus.yaml in the namespace monitoring, with the label podtls.io/injection=enabled.
apiVersion: apps/v1
kind: Deployment
metadata: { name: node-exporter }
spec:
  selector:
    matchLabels: { app: node-exporter }
  template:
    metadata:
      labels: { app: node-exporter }
      annotations:
        podtls.io/inject: "true"
        podtls.io/proxy: "9100:9100"
        podtls.io/proxy-clients: monitoring/prometheus
    spec:
      securityContext: { runAsUser: 65534 }
      containers:
        - name: node-exporter
          image: prom/node-exporter:v1
          command:
            [node_exporter, "--web.listen-address=127.0.0.1:9100", --collector.disable-defaults, --collector.loadavg]
          ports: [{ name: https-metrics, containerPort: 9100 }]
