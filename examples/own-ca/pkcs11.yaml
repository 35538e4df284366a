# A CA whose key stays in an HSM. See docs/guides/pkcs11.md.
apiVersion: podtls.io/v1alpha1
kind: CredentialClass
metadata:
  name: hsm
spec:
  namespaceSelector:
    matchLabels: { example.com/hsm: "true" }
  source:
    pkcs11:
      tokenLabel: podtls
      keyLabel: pods-ca
      certificateSecret: hsm-ca
      pinSecret: hsm-pin
