# Mosquitto on TLS alone. The image starts as root and becomes user 1883, as whom the sidecar sends it SIGHUP.
# That loads a new certificate but never new roots, so podtls replaces the pod once in each CA rotation.
# It admits every certificate of its class, so that class serves only the namespace mosquitto. For another, change the selector.
#   kubectl create namespace mosquitto
#   kubectl label namespace mosquitto podtls.io/injection=enabled
#   kubectl -n mosquitto apply -f examples/mosquitto
apiVersion: podtls.io/v1alpha1
kind: CredentialClass
metadata: { name: mosquitto }
spec:
  namespaceSelector:
    matchLabels: { kubernetes.io/metadata.name: mosquitto }
  source: { managedCA: {} }
---
apiVersion: v1
kind: ConfigMap
metadata: { name: mosquitto }
data:
  mosquitto.conf: |
    persistence true
    persistence_location /mosquitto/data/
    listener 8883
    certfile /var/run/podtls/tls.crt
    keyfile /var/run/podtls/tls.key
    cafile /var/run/podtls/ca.crt
    require_certificate true
    # A client's user name, as an acl_file sees it, is NAMESPACE/SERVICEACCOUNT.
    use_identity_as_username true
---
apiVersion: v1
kind: Service
metadata: { name: mosquitto }
spec:
  selector: { app: mosquitto }
  ports: [{ name: mqtts, port: 8883 }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: mosquitto }
spec:
  serviceName: mosquitto
  selector:
    matchLabels: { app: mosquitto }
  template:
    metadata:
      labels: { app: mosquitto }
      annotations:
        podtls.io/inject: "true"
        podtls.io/app: mosquitto
        podtls.io/class: mosquitto
    spec:
      securityContext: { fsGroup: 1883 }
      containers:
        - name: mosquitto
          image: eclipse-mosquitto:2
          ports: [{ name: mqtts, containerPort: 8883 }]
          readinessProbe: { tcpSocket: { port: mqtts }, periodSeconds: 2 }
          volumeMounts:
            - { name: config, mountPath: /mosquitto/config }
            - { name: data, mountPath: /mosquitto/data }
      volumes: [{ name: config, configMap: { name: mosquitto } }]
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 1Gi } }
