# A class whose certificates come from a signer of the CertificateSigningRequest API.
# It needs the Helm value signers.kubernetesCSR={example.com/pods}, and the signer's roots:
#   kubectl -n podtls create configmap signer-roots --from-file ca.crt=root.crt
apiVersion: podtls.io/v1alpha1
kind: CredentialClass
metadata:
  name: csr
spec:
  namespaceSelector: {}
  additionalTrust:
    - { configMapName: signer-roots, key: ca.crt }
  source:
    kubernetesCSR: { signerName: example.com/pods }
