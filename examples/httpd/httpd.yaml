# Apache httpd, told of each new certificate by SIGUSR1, its graceful restart. It admits only clients of its own namespace.
# The parent process is root, so the preset makes the sidecar root too in order to signal it. This passes Pod Security "baseline".
# Apply it in a namespace with the label podtls.io/injection=enabled.
apiVersion: v1
kind: ConfigMap
metadata: { name: httpd }
data:
  httpd.conf: |
    LoadModule mpm_event_module modules/mod_mpm_event.so
    LoadModule authz_core_module modules/mod_authz_core.so
    LoadModule dir_module modules/mod_dir.so
    LoadModule ssl_module modules/mod_ssl.so
    <IfModule !unixd_module>
      LoadModule unixd_module modules/mod_unixd.so
    </IfModule>
    User www-data
    Group www-data
    ServerName httpd.${NAMESPACE}.svc
    ErrorLog /proc/self/fd/2
    DocumentRoot /usr/local/apache2/htdocs
    Listen 8443
    <VirtualHost *:8443>
      SSLEngine on
      SSLProtocol -all +TLSv1.2 +TLSv1.3
      SSLCertificateFile /var/run/podtls/tls.crt
      SSLCertificateKeyFile /var/run/podtls/tls.key
      SSLCACertificateFile /var/run/podtls/ca.crt
      SSLVerifyClient require
      SSLVerifyDepth 3
      # Every opted-in namespace can get a certificate of the class. Its common name is NAMESPACE/SERVICEACCOUNT.
      <Location />
        Require expr %{SSL_CLIENT_S_DN_CN} -strmatch '${NAMESPACE}/*'
      </Location>
    </VirtualHost>
---
apiVersion: v1
kind: Service
metadata: { name: httpd }
spec:
  selector: { app: httpd }
  ports: [{ name: https, port: 8443 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: httpd }
spec:
  selector:
    matchLabels: { app: httpd }
  template:
    metadata:
      labels: { app: httpd }
      annotations:
        podtls.io/inject: "true"
        podtls.io/app: httpd
        podtls.io/verify-port: "8443" # the preset's is 443
    spec:
      containers:
        - name: httpd
          image: httpd:2.4
          env: [{ name: NAMESPACE, valueFrom: { fieldRef: { fieldPath: metadata.namespace } } }]
          ports: [{ name: https, containerPort: 8443 }]
          readinessProbe: { tcpSocket: { port: https }, periodSeconds: 2 }
          volumeMounts: [{ name: config, mountPath: /usr/local/apache2/conf/httpd.conf, subPath: httpd.conf }]
      volumes: [{ name: config, configMap: { name: httpd } }]
