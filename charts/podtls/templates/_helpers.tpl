{{/* Object names are fixed: running sidecars dial podtls-issuer, and a cluster has one podtls. */}}

{{- define "podtls.labels" -}}
app.kubernetes.io/name: podtls
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes a component's name. */}}
{{- define "podtls.selector" -}}
app.kubernetes.io/name: podtls
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "podtls.metadata" -}}
{{- $root := first . -}}
name: podtls-{{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "podtls.labels" $root | nindent 2 }}
  app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes (list $ IMAGE-VALUES). A tag of digits alone reaches us as a number. */}}
{{- define "podtls.image" -}}
{{- $image := last . -}}
{{- $tag := $image.tag | default (first .).Chart.AppVersion -}}
{{ $image.repository }}:{{ kindIs "string" $tag | ternary $tag (int64 $tag) }}
{{- end }}

{{/* Pull secrets may be names, or objects as in a pod. Gives a JSON list of names. */}}
{{- define "podtls.secretNames" -}}
{{- $names := list -}}
{{- range . }}{{ if kindIs "string" . }}{{ $names = append $names . }}{{ else }}{{ $names = append $names .name }}{{ end }}{{ end -}}
{{ toJson $names }}
{{- end }}
