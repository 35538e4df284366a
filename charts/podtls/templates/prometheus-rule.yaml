{{- $values := (.Values.monitoring).prometheusRule | default dict }}
{{- if include "podtls.hasOperatorObject" (list . "PrometheusRule" $values) }}
{{- $labels := include "podtls.operatorLabels" (list . "ruleSelector" $values) | fromJson }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "podtls.monitoringMetadata" (list . "alerts" $labels) | nindent 2 }}
spec:
  {{- .Files.Get "monitoring/rules.yaml" | nindent 2 }}
{{- end }}
