import java.io.FileInputStream;
import java.security.cert.*;
import java.util.*;

/** Takes pairs of ROOT and LEAF files. Verifies each leaf, and prints its serial, its end and the root's end. */
public class Chains {
  public static void main(String[] args) throws Exception {
    var factory = CertificateFactory.getInstance("X.509");
    for (int i = 0; i < args.length; i += 2) {
      var root = (X509Certificate) factory.generateCertificate(new FileInputStream(args[i]));
      var leaf = (X509Certificate) factory.generateCertificate(new FileInputStream(args[i + 1]));
      var rules = new PKIXParameters(Set.of(new TrustAnchor(root, null)));
      rules.setRevocationEnabled(false);
      CertPathValidator.getInstance("PKIX").validate(factory.generateCertPath(List.of(leaf)), rules);
      System.out.printf("%X %s %s%n", leaf.getSerialNumber(), leaf.getNotAfter().toInstant(), root.getNotAfter().toInstant());
    }
  }
}
