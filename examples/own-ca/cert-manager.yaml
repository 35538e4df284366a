# A class whose certificates come from the cert-manager Issuer "corp" in podtls's namespace.
# It needs the Helm value signers.certManager=true. If that Issuer returns no root CA, add spec.additionalTrust.
apiVersion: podtls.io/v1alpha1
kind: CredentialClass
metadata:
  name: cert-manager
spec:
  namespaceSelector: {}
  source:
    certManager:
      issuerRef: { name: corp, kind: Issuer }
