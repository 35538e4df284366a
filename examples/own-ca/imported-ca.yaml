# A class that signs with your own root or intermediate, for namespaces with the label pki=corp. First store the CA:
#   kubectl -n podtls create secret generic corp-ca --type kubernetes.io/tls \
#     --from-file tls.crt=intermediate.crt --from-file tls.key=intermediate.key --from-file ca.crt=root.crt
# A pod asks for it with the annotation podtls.io/class: corp.
apiVersion: podtls.io/v1alpha1
kind: CredentialClass
metadata:
  name: corp
spec:
  namespaceSelector:
    matchLabels: { pki: corp }
  source:
    importedCA: { secretName: corp-ca }
