# Jetty with its SNI host check on, which answers 400 to a host that its certificate does not name. This certificate names
# the pod's IPs. The module ssl-reload rereads both stores.
# It is for Jetty 9.4. Jetty 12 takes the two absolute paths as keyStorePath and trustStorePath, and calls the module deploy ee10-deploy.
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
  start.ini: |
    --module=https,ssl-reload,deploy
    jetty.ssl.port=8443
    jetty.ssl.sniHostCheck=true
    jetty.sslContext.needClientAuth=true
    jetty.sslContext.keyStoreAbsolutePath=/var/run/podtls/keystore.p12
    jetty.sslContext.keyStoreType=PKCS12
    jetty.sslContext.keyStorePassword=changeit
    jetty.sslContext.keyManagerPassword=changeit
    jetty.sslContext.trustStoreAbsolutePath=/var/run/podtls/truststore.p12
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
    spec:
      securityContext: { runAsUser: 999 }
      containers:
        - name: jetty
          image: jetty:9.4-jre17
          command: [sh, -c, exec java -jar "$JETTY_HOME/start.jar" jetty.home="$JETTY_HOME" jetty.base=/site]
          ports: [{ name: https, containerPort: 8443 }]
          readinessProbe: { tcpSocket: { port: https }, periodSeconds: 2 }
          volumeMounts:
            - { name: config, mountPath: /site/start.ini, subPath: start.ini }
            - { name: config, mountPath: /site/webapps/ROOT/index.html, subPath: index.html }
      volumes: [{ name: config, configMap: { name: jetty } }]
