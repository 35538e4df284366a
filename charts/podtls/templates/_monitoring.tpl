{{/* Takes (list $ NAME LABELS). Those labels win over ours. */}}
{{- define "podtls.monitoringMetadata" -}}
{{- $metadata := include "podtls.metadata" (initial .) | fromYaml -}}
{{- range $key, $value := include "podtls.strings" (last .) | fromJson }}{{ $_ := set $metadata.labels $key $value }}{{ end -}}
{{ toYaml $metadata }}
{{- end }}

{{/* Takes (list $ KIND VALUES). Not empty if the chart should add objects of that kind of prometheus-operator. */}}
{{- define "podtls.hasOperatorObject" -}}
{{- $stated := (last .).enabled -}}
{{- $crdExists := (first .).Capabilities.APIVersions.Has (print "monitoring.coreos.com/v1/" (index . 1)) -}}
{{ if kindIs "bool" $stated | ternary $stated $crdExists }}true{{ end }}
{{- end }}

{{/*
Takes (list $ SELECTOR VALUES), and gives labels as JSON: the user's, or else those that this selector of the cluster's
Prometheus asks for. kube-prometheus-stack ignores objects without its release's label, and says nothing.
Among several Prometheus objects, only the user can choose.
*/}}
{{- define "podtls.operatorLabels" -}}
{{- $labels := (last .).labels | default dict -}}
{{- if and (not $labels) ((first .).Capabilities.APIVersions.Has "monitoring.coreos.com/v1/Prometheus") -}}
{{- $found := (lookup "monitoring.coreos.com/v1" "Prometheus" "" "").items | default list -}}
{{- if eq (len $found) 1 }}{{ $labels = dig "spec" (index . 1) "matchLabels" dict (first $found) }}{{ end -}}
{{- end -}}
{{ toJson $labels }}
{{- end }}
