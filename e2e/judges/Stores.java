import java.io.*;
import java.net.InetAddress;
import java.security.KeyStore;
import java.util.*;
import java.util.concurrent.FutureTask;
import javax.net.ssl.*;

/** Takes PASSWORD TRUSTSTORE KEYSTORE... Says what each store holds, and shakes hands with itself from each keystore. */
public class Stores {
  public static void main(String[] args) throws Exception {
    var password = args[0].toCharArray();
    var roots = KeyStore.getInstance(new File(args[1]), password);
    int trusted = 0;
    for (var alias : Collections.list(roots.aliases())) if (roots.isCertificateEntry(alias)) trusted++;
    System.out.println("trusted entries: " + trusted);
    try {
      KeyStore.getInstance(new File(args[1]), "changeit".toCharArray());
    } catch (IOException expected) {
      System.out.println("wrong password: refused");
    }

    var trust = TrustManagerFactory.getInstance("PKIX");
    trust.init(roots);
    for (var path : Arrays.copyOfRange(args, 2, args.length)) {
      var store = KeyStore.getInstance(new File(path), password);
      var keys = KeyManagerFactory.getInstance("PKIX");
      keys.init(store, password);
      var context = SSLContext.getInstance("TLS");
      context.init(keys.getKeyManagers(), trust.getTrustManagers(), null);
      System.out.printf("%s: aliases %s, chain of %d, %s, %s%n", new File(path).getName(), Collections.list(store.aliases()),
          store.getCertificateChain("tls").length, shakeHands(context, "TLSv1.2"), shakeHands(context, "TLSv1.3"));
    }
  }

  /** The protocol, and the client's subject as the server saw it. */
  static String shakeHands(SSLContext context, String protocol) throws Exception {
    var loopback = InetAddress.getLoopbackAddress();
    try (var listener = (SSLServerSocket) context.getServerSocketFactory().createServerSocket(0, 1, loopback);
        var client = (SSLSocket) context.getSocketFactory().createSocket(loopback, listener.getLocalPort())) {
      listener.setNeedClientAuth(true);
      var seen = new FutureTask<>(() -> {
        var session = ((SSLSocket) listener.accept()).getSession();
        return session.getProtocol() + " " + session.getPeerPrincipal();
      });
      new Thread(seen).start();
      client.setEnabledProtocols(new String[] {protocol});
      client.startHandshake();
      return seen.get();
    }
  }
}
