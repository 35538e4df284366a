# A pod with a valid certificate, but for a service account that the server does not accept.
# docs/get-started/mutual-tls.md walks through it.
apiVersion: v1
kind: ServiceAccount
metadata: { name: stranger }
---
apiVersion: v1
kind: Pod
metadata:
  name: stranger
  annotations:
    podtls.io/inject: "true"
    podtls.io/usages: client
spec:
  serviceAccountName: stranger
  securityContext: { runAsUser: 100 }
  terminationGracePeriodSeconds: 1
  containers:
    - name: curl
      image: curlimages/curl:8.23.0
      command: [sleep, infinity]
