# Helm values of the shared cluster. The image is set by the harness.
hosts:
  enabled: true
