# A Java server and client that shake hands from the two PKCS#12 stores, each verifying the other.
# The server admits only clients of its own namespace.
# Both open the stores for each connection, so they need no reload. `kubectl logs job/java-client` shows the result.
# Apply it in a namespace with the label podtls.io/injection=enabled, after you have made the stores' password:
#   kubectl -n NAMESPACE create secret generic java-stores --from-literal=password="$(openssl rand -hex 16)"
apiVersion: v1
kind: ConfigMap
metadata: { name: java }
data:
  Mutual.java: |
    import java.io.*;
    import java.net.*;
    import java.security.KeyStore;
    import javax.net.ssl.*;

    public class Mutual {
      static SSLSocketFactory sockets() throws Exception {
        var password = System.getenv("STORE_PASSWORD").toCharArray();
        var keys = KeyManagerFactory.getInstance("PKIX");
        keys.init(KeyStore.getInstance(new File(System.getenv("KEYSTORE")), password), password);
        var roots = TrustManagerFactory.getInstance("PKIX");
        roots.init(KeyStore.getInstance(new File("/var/run/podtls/truststore.p12"), password));
        var context = SSLContext.getInstance("TLS");
        context.init(keys.getKeyManagers(), roots.getTrustManagers(), null);
        return context.getSocketFactory();
      }

      static void greet(Socket plain) {
        try (plain; var tls = (SSLSocket) sockets().createSocket(plain, null, true)) {
          tls.setNeedClientAuth(true);
          // Every opted-in namespace can get a certificate of the class. Its common name is NAMESPACE/SERVICEACCOUNT.
          var name = tls.getSession().getPeerPrincipal().getName();
          var isOurs = name.startsWith("CN=" + System.getenv("NAMESPACE") + "/");
          tls.getOutputStream().write(((isOurs ? "hello, " : "refused: ") + name + "\n").getBytes());
        } catch (Exception error) {
          System.err.println(error);
        }
      }

      static void call(String host) throws Exception {
        try (var tls = (SSLSocket) sockets().createSocket(host, 8443)) {
          var parameters = tls.getSSLParameters();
          parameters.setEndpointIdentificationAlgorithm("HTTPS");
          tls.setSSLParameters(parameters);
          System.out.println(new BufferedReader(new InputStreamReader(tls.getInputStream())).readLine());
        }
      }

      public static void main(String[] args) throws Exception {
        if (args.length > 0) {
          call(args[0]);
          return;
        }
        var listener = new ServerSocket(8443);
        while (true) {
          var plain = listener.accept();
          new Thread(() -> greet(plain)).start();
        }
      }
    }
---
apiVersion: v1
kind: Service
metadata: { name: java }
spec:
  selector: { app: java }
  ports: [{ name: tls, port: 8443 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: java }
spec:
  selector:
    matchLabels: { app: java }
  template:
    metadata:
      labels: { app: java }
      annotations:
        podtls.io/inject: "true"
        podtls.io/format: pkcs12
        podtls.io/pkcs12-password-secret: java-stores/password
        podtls.io/file-names: keystore.p12=server.p12
        podtls.io/verify-port: "8443"
    spec:
      securityContext: { runAsUser: 1000 }
      containers:
        - name: java
          image: eclipse-temurin:25-jdk
          command: [java, /app/Mutual.java]
          env:
            - { name: NAMESPACE, valueFrom: { fieldRef: { fieldPath: metadata.namespace } } }
            - { name: KEYSTORE, value: /var/run/podtls/server.p12 }
            - { name: STORE_PASSWORD, valueFrom: { secretKeyRef: { name: java-stores, key: password } } }
          ports: [{ name: tls, containerPort: 8443 }]
          readinessProbe: { tcpSocket: { port: tls }, periodSeconds: 5 }
          volumeMounts: [{ name: app, mountPath: /app }]
      volumes: [{ name: app, configMap: { name: java } }]
---
apiVersion: batch/v1
kind: Job
metadata: { name: java-client }
spec:
  template:
    metadata:
      labels: { app: java-client }
      annotations:
        podtls.io/inject: "true"
        podtls.io/format: pkcs12
        podtls.io/pkcs12-password-secret: java-stores/password
        podtls.io/usages: client
    spec:
      # It fails until the server is ready.
      restartPolicy: OnFailure
      securityContext: { runAsUser: 1000 }
      containers:
        - name: java
          image: eclipse-temurin:25-jdk
          command: [java, /app/Mutual.java, java.$(NAMESPACE).svc]
          env:
            - { name: NAMESPACE, valueFrom: { fieldRef: { fieldPath: metadata.namespace } } }
            - { name: KEYSTORE, value: /var/run/podtls/keystore.p12 }
            - { name: STORE_PASSWORD, valueFrom: { secretKeyRef: { name: java-stores, key: password } } }
          volumeMounts: [{ name: app, mountPath: /app }]
      volumes: [{ name: app, configMap: { name: java } }]
