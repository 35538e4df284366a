# The admin's part of the example: a namespace, and a class that lets its brokers name their outside addresses.
# Set the pattern and the range to what your load balancers are given, then: kubectl apply -f examples/kafka-addresses/
apiVersion: v1
kind: Namespace
metadata:
  name: kafka
  labels:
    podtls.io/injection: enabled
    example.com/team: kafka
---
apiVersion: podtls.io/v1alpha1
kind: CredentialClass
metadata:
  name: kafka-brokers
spec:
  namespaceSelector:
    matchLabels: { example.com/team: kafka }
  allow:
    # A NodePort Service is reached by the node's addresses, so it needs "node" besides "external".
    names: [pod, services, external, node]
    dnsPatterns: ["*.{namespace}.apps.example.com"]
    ipRanges: [192.0.2.0/24]
  source:
    managedCA: {}
