# docs/reference/helm-values.md describes every value.

# For a parent chart's "condition".
enabled: true
# An existing namespace for podtls, in place of the release's.
namespaceOverride: ""

global:
  # Replaces the registry in image.repository.
  imageRegistry: ""
  imagePullSecrets: []

# On every object and on podtls's own pods.
commonLabels: {}

image:
  repository: podtls
  # Empty for the chart's appVersion. Keep the quotes.
  tag: ""
  # sha256:…, which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
# Names of pull secrets for podtls's own pods.
imagePullSecrets: []

clusterDomain: cluster.local
# The trust domain of SPIFFE URIs. Empty for the cluster domain.
trustDomain: ""
logLevel: info

defaultClass:
  enabled: true
  # The spec of the class "default". Without a source it has a managed CA.
  spec:
    namespaceSelector: {}

# podtls's own TLS.
servingCA:
  lifetime: 365d
  leafLifetime: 7d

sidecar:
  # Names of pull secrets to add to injected pods. They must exist in each pod's namespace.
  imagePullSecrets: []
  # True keeps the apps' mounts read-only. podtls then cannot see whether an app has read its files.
  readOnlyMounts: false
  resources:
    requests: { cpu: 5m, memory: 24Mi }
    limits: { cpu: 500m, memory: 96Mi }
    guaranteedCpu: 100m

# Your own values of podtls.io/app, each with the options that it sets:
#   base: { reload: "signal:HUP:server", verify-port: 8443 }
presets: {}

issuer:
  replicas: 2
  # Overrides parts of "image" for the issuer alone, as for the Kerberos or PKCS#11 variant.
  image: {}
  maxPolls: 6000
  perPod: { burst: 60, perSecond: 5 }
  # "auto" verifies tokens with the cluster's published keys where those work. "review" always asks the API server.
  tokenVerification: auto
  # Fixes the issuer's address, which pods without cluster DNS dial.
  clusterIP: ""
  resources:
    requests: { cpu: 100m, memory: 256Mi }
    limits: { memory: 1Gi }
  autoscaling: { enabled: false, maxReplicas: 10, targetCPUUtilizationPercentage: 300, targetPolls: 0 }
  # Empty for the chart's own PriorityClass.
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # Empty spreads the replicas over nodes and zones where it can.
  topologySpreadConstraints: []
  podAnnotations: {}
  podLabels: {}
  podSecurityContext: {}
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

webhook:
  replicas: 2
  timeoutSeconds: 10
  # Some managed clusters need other ports, or the host's network.
  port: 9443
  metricsPort: 9406
  hostNetwork: false
  resources:
    requests: { cpu: 50m, memory: 96Mi }
    limits: { memory: 384Mi }
  autoscaling: { enabled: false, maxReplicas: 10, targetCPUUtilizationPercentage: 300 }
  # Empty for the chart's own PriorityClass.
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # Empty spreads the replicas over nodes and zones where it can.
  topologySpreadConstraints: []
  podAnnotations: {}
  podLabels: {}
  podSecurityContext: {}
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

# Each of the next four grants the issuer the rights for one feature.
eviction:
  enabled: true
hosts:
  enabled: false
signers:
  kubernetesCSR: []
  certManager: false
secretSource:
  namespaces: []

pkcs11:
  # The path of your HSM's module in the issuer's image. Empty turns the source pkcs11 off.
  module: ""

networkPolicy:
  enabled: false
  # Peers and egress rules, as in a NetworkPolicy. An empty list allows all.
  webhookFrom: []
  metricsFrom: []
  egress: []

# For "helm test".
tests:
  # False renders no test objects, for tools that would apply them, as kustomize does.
  enabled: true
  class: default
  # An existing namespace that is opted in. With none, each test makes podtls-helm-test anew.
  namespace: ""

monitoring:
  # "auto" installs each where prometheus-operator's CRD exists. With no labels, they get those that your Prometheus selects.
  podMonitors: { enabled: auto, labels: {} }
  prometheusRule: { enabled: auto, labels: {} }
  dashboard: { enabled: false, labels: { grafana_dashboard: "1" } }
