# Jetty with its SNI host check on, which answers 400 to a host that its certificate does not name. This certificate names
# the pod's IPs. The module ssl-reload rereads both stores.
# Its configuration takes the place of the image's start.d, which would also open a plain HTTP port.
# It admits every certificate of its class, so that class serves only the namespace jetty. For another, change the selector.
#   kubectl create namespace jetty
#   kubectl label namespace jetty podtls.io/injection=enabled
#   kubectl -n jetty apply -f examples/jetty
apiVersion: podtls.io/v1alpha1
kind: CredentialClass
metadata: { name: jetty }
spec:
  namespaceSelector:
    matchLabels: { kubernetes.io/metadata.name: jetty }
  source: { managedCA: {} }
---
apiVersion: v1
kind: ConfigMap
metadata: { name: jetty }
data:
  # A file of its own, because the properties beside this module would reach only its web apps.
  deploy.ini: |
    --module=ee10-deploy
  tls.ini: |
    --module=https,ssl-reload
    jetty.ssl.port=8443
    jetty.ssl.sniHostCheck=true
    jetty.sslContext.needClientAuth=true
    jetty.sslContext.keyStorePath=tls/keystore.p12
    jetty.sslContext.keyStoreType=PKCS12
    jetty.sslContext.keyStorePassword=changeit
    jetty.sslContext.keyManagerPassword=changeit
    jetty.sslContext.trustStorePath=tls/truststore.p12
    jetty.sslContext.trustStoreType=PKCS12
    jetty.sslContext.trustStorePassword=changeit
  index.html: |
    hello
---
apiVersion: v1
kind: Service
metadata: { name: jetty }
spec:
  selector: { app: jetty }
  ports: [{ name: https, port: 8443 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: jetty }
spec:
  selector:
    matchLabels: { app: jetty }
  template:
    metadata:
      labels: { app: jetty }
      annotations:
        podtls.io/inject: "true"
        podtls.io/app: jetty
        podtls.io/class: jetty
        podtls.io/mount-path: /var/lib/jetty/tls
    spec:
      securityContext: { runAsUser: 999 }
      containers:
        - name: jetty
          image: jetty:12.0-jre21
          command: [sh, -c, exec java -jar "$JETTY_HOME/start.jar" jetty.home="$JETTY_HOME" jetty.base=/var/lib/jetty]
          ports: [{ name: https, containerPort: 8443 }]
          readinessProbe: { tcpSocket: { port: https }, periodSeconds: 2 }
          volumeMounts:
            - { name: config, mountPath: /var/lib/jetty/start.d }
            - { name: config, mountPath: /var/lib/jetty/webapps/ROOT/index.html, subPath: index.html }
      volumes: [{ name: config, configMap: { name: jetty } }]
