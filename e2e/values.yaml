# Helm values of the shared cluster. The image is set by the harness.
hosts:
  enabled: true
presets:
  # For apps/reload-command.test.ts. The kubelet must expand neither of the quoted forms.
  base:
    lifetime: 10s
    reload: exec:echo '$(PODTLS_POD_NAME) $$' >/work/said
