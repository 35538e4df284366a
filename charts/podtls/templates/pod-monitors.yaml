{{- $values := (.Values.monitoring).podMonitors | default dict }}
{{- if include "podtls.hasOperatorObject" (list . "PodMonitor" $values) }}
{{- $labels := include "podtls.operatorLabels" (list . "podMonitorSelector" $values) | fromJson }}
{{- range list "issuer" "webhook" "sidecar" }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "podtls.monitoringMetadata" (list $ . $labels) | nindent 2 }}
spec:
  {{- if eq . "sidecar" }}
  # Injected pods share no label. The port's name picks them out.
  namespaceSelector: { any: true }
  selector: {}
  podMetricsEndpoints:
    - port: podtls-metrics
  {{- else }}
  selector:
    matchLabels:
      {{- include "podtls.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
  {{- end }}
{{- end }}
{{- end }}
