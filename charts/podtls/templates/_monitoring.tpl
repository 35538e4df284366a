{{/* Takes (list $ NAME VALUES). The user's labels win, and are strings even where --set made a number of one. */}}
{{- define "podtls.monitoringMetadata" -}}
{{- $metadata := include "podtls.metadata" (initial .) | fromYaml -}}
{{- range $key, $value := (last .).labels }}{{ $_ := set $metadata.labels $key (toString $value) }}{{ end -}}
{{ toYaml $metadata }}
{{- end }}
