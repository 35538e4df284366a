// Loads its key pair once from the PEM files, as most Java servers do, and then shakes hands on port 8443.
import java.io.FileInputStream;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyFactory;
import java.security.KeyStore;
import java.security.cert.Certificate;
import java.security.cert.CertificateFactory;
import java.security.spec.PKCS8EncodedKeySpec;
import java.util.Base64;
import javax.net.ssl.KeyManagerFactory;
import javax.net.ssl.SSLContext;

public class Server {
  public static void main(String[] args) throws Exception {
    var pem = Files.readString(Path.of("/var/run/podtls/tls.key"));
    var der = Base64.getMimeDecoder().decode(pem.replaceAll("-----.*-----", ""));
    var key = KeyFactory.getInstance("EC").generatePrivate(new PKCS8EncodedKeySpec(der));
    var chain = CertificateFactory.getInstance("X.509").generateCertificates(new FileInputStream("/var/run/podtls/tls.crt"));
    var store = KeyStore.getInstance("JKS");
    store.load(null, null);
    store.setKeyEntry("tls", key, new char[0], chain.toArray(new Certificate[0]));
    var keys = KeyManagerFactory.getInstance("SunX509");
    keys.init(store, new char[0]);
    var context = SSLContext.getInstance("TLS");
    context.init(keys.getKeyManagers(), null, null);

    var listener = context.getServerSocketFactory().createServerSocket(8443);
    while (true) {
      var socket = listener.accept();
      new Thread(() -> {
        try (socket) {
          socket.getInputStream().read();
        } catch (IOException error) {
          // The kubelet's probe hangs up without a handshake.
        }
      }).start();
    }
  }
}
