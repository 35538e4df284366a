{{/*
Object names are fixed: running sidecars dial podtls-issuer, and a cluster has one podtls.

A template must not count on values.yaml. Helm drops a key that the user leaves empty, and under --reuse-values it uses
the values.yaml of the installed release. So a value is either "required" in the schema, or has its default here too.
*/}}

{{- define "podtls.namespace" -}}
{{ .Values.namespaceOverride | default .Release.Namespace }}
{{- end }}

{{/* Takes a map, and gives it as JSON with strings for values, since YAML and --set turn `true` and `7` into others. */}}
{{- define "podtls.strings" -}}
{{- $strings := dict -}}
{{- range $key, $value := . -}}
{{- if not (kindIs "invalid" $value) }}{{ $_ := set $strings $key (kindIs "string" $value | ternary $value (toJson $value)) }}{{ end -}}
{{- end -}}
{{ toJson $strings }}
{{- end }}

{{/* Takes (list $ USER-LABELS). Ours win, because selectors and Helm depend on them. */}}
{{- define "podtls.labelsWith" -}}
{{- $root := first . -}}
{{- $labels := mergeOverwrite
  (include "podtls.strings" $root.Values.commonLabels | fromJson)
  (include "podtls.strings" (last .) | fromJson)
  (dict
    "app.kubernetes.io/name" "podtls"
    "app.kubernetes.io/instance" $root.Release.Name
    "app.kubernetes.io/version" $root.Chart.AppVersion
    "app.kubernetes.io/managed-by" $root.Release.Service)
-}}
{{ omit $labels "app.kubernetes.io/component" | toYaml }}
{{- end }}

{{- define "podtls.labels" -}}
{{ include "podtls.labelsWith" (list . dict) }}
{{- end }}

{{/* Not empty if the issuer may evict pods, which only a stated false forbids. */}}
{{- define "podtls.eviction" -}}
{{ if ne (toString .Values.eviction.enabled) "false" }}true{{ end }}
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
namespace: {{ include "podtls.namespace" $root | quote }}
labels:
  {{- include "podtls.labels" $root | nindent 2 }}
  app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Pull secrets may be names, or objects as in a pod. Gives a JSON list of names. */}}
{{- define "podtls.secretNames" -}}
{{- $names := list -}}
{{- range . }}{{ if kindIs "string" . }}{{ $names = append $names . }}{{ else }}{{ $names = append $names .name }}{{ end }}{{ end -}}
{{ uniq $names | toJson }}
{{- end }}

{{/* The webhook's port and metrics port, as JSON. */}}
{{- define "podtls.webhookPorts" -}}
{{- $values := .Values.webhook -}}
{{- $port := $values.port | default 9443 | int -}}
{{- $metricsPort := $values.metricsPort | default 9406 | int -}}
{{- if eq $port $metricsPort }}{{ fail (printf "webhook.port and webhook.metricsPort are both %d: change one" $port) }}{{ end -}}
{{- if $values.hostNetwork -}}
{{- range $name, $number := dict "port" $port "metricsPort" $metricsPort -}}
{{- if or (lt $number 1024) (eq $number 10250) -}}
{{- fail (printf "webhook.%s cannot be %d with webhook.hostNetwork: on a node, ports below 1024 need root and 10250 is the kubelet's" $name $number) -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{ dict "port" $port "metricsPort" $metricsPort | toJson }}
{{- end }}
