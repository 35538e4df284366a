{{- if ((.Values.monitoring).dashboard).enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "podtls.monitoringMetadata" (list . "dashboard" .Values.monitoring.dashboard.labels) | nindent 2 }}
data:
  podtls.json: {{ .Files.Get "monitoring/dashboard.json" | quote }}
{{- end }}
