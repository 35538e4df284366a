# Tomcat, whose own listener rereads both stores.
# It admits every certificate of its class, so that class serves only the namespace tomcat. For another, change the selector.
#   kubectl create namespace tomcat
#   kubectl label namespace tomcat podtls.io/injection=enabled
#   kubectl -n tomcat apply -f examples/tomcat
apiVersion: podtls.io/v1alpha1
kind: CredentialClass
metadata: { name: tomcat }
spec:
  namespaceSelector:
    matchLabels: { kubernetes.io/metadata.name: tomcat }
  source: { managedCA: {} }
---
apiVersion: v1
kind: ConfigMap
metadata: { name: tomcat }
data:
  server.xml: |
    <Server port="-1">
      <!-- It reloads at each check while the certificate expires within daysBefore, so keep that above the lifetime. -->
      <Listener className="org.apache.catalina.security.TLSCertificateReloadListener" checkPeriod="5" daysBefore="400"/>
      <Service name="Catalina">
        <Connector port="8443" SSLEnabled="true" scheme="https" secure="true">
          <SSLHostConfig certificateVerification="required" truststoreType="PKCS12"
              truststoreFile="/var/run/podtls/truststore.p12" truststorePassword="changeit">
            <!-- Without certificateKeyAlias the listener never reloads. -->
            <Certificate certificateKeyAlias="tls" certificateKeystoreType="PKCS12"
                certificateKeystoreFile="/var/run/podtls/keystore.p12" certificateKeystorePassword="changeit"/>
          </SSLHostConfig>
        </Connector>
        <Engine name="Catalina" defaultHost="localhost">
          <Host name="localhost" appBase="/site" workDir="/tmp/work" autoDeploy="false"/>
        </Engine>
      </Service>
    </Server>
  index.html: |
    hello
---
apiVersion: v1
kind: Service
metadata: { name: tomcat }
spec:
  selector: { app: tomcat }
  ports: [{ name: https, port: 8443 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: tomcat }
spec:
  selector:
    matchLabels: { app: tomcat }
  template:
    metadata:
      labels: { app: tomcat }
      annotations:
        podtls.io/inject: "true"
        podtls.io/app: tomcat
        podtls.io/class: tomcat
    spec:
      securityContext: { runAsUser: 1000 }
      containers:
        - name: tomcat
          image: tomcat:11.0
          command: [catalina.sh, run, -config, /config/server.xml]
          ports: [{ name: https, containerPort: 8443 }]
          readinessProbe: { tcpSocket: { port: https }, periodSeconds: 2 }
          volumeMounts:
            - { name: config, mountPath: /config }
            - { name: config, mountPath: /site/ROOT/index.html, subPath: index.html }
      volumes: [{ name: config, configMap: { name: tomcat } }]
