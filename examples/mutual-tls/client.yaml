# A pod to run curl in. Its service account is the one that the server accepts.
# docs/get-started/mutual-tls.md walks through it.
apiVersion: v1
kind: ServiceAccount
metadata: { name: client }
---
apiVersion: v1
kind: Pod
metadata:
  name: client
  annotations:
    podtls.io/inject: "true"
    podtls.io/usages: client
spec:
  serviceAccountName: client
  securityContext: { runAsUser: 100 }
  terminationGracePeriodSeconds: 1
  containers:
    - name: curl
      image: curlimages/curl:8.23.0
      command: [sleep, infinity]
