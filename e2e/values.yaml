# Helm values of the shared cluster. The image is set by the harness.
eviction:
  enabled: true
hosts:
  enabled: true
