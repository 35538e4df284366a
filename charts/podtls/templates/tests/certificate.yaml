{{- /*
`helm test`. podtls never serves its own namespace, so the pod that gets a certificate runs in another.
`helm test --logs` looks for a pod of each hook's name in the release's namespace, and fails if there is none. So all
hooks have one name, and the pod of the first step stays there.
The namespace stays too: Helm would delete it after a failure as well, and with it the pod and Events that say why.
*/ -}}

{{- /* Takes a dict of root, weight, and perhaps namespace, labels, annotations and keep. */ -}}
{{- define "podtls.testMetadata" -}}
name: podtls-helm-test
{{- with .namespace }}
namespace: {{ quote . }}
{{- end }}
labels:
  {{- include "podtls.labelsWith" (list .root .labels) | nindent 2 }}
  app.kubernetes.io/component: helm-test
annotations:
  helm.sh/hook: test
  helm.sh/hook-weight: {{ quote .weight }}
  helm.sh/hook-delete-policy: before-hook-creation{{ if not .keep }},hook-succeeded{{ end }}
  {{- with .annotations }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{- /* Takes (list $ SCRIPT ENV). */ -}}
{{- define "podtls.testPod" -}}
{{- $root := first . -}}
restartPolicy: Never
activeDeadlineSeconds: 180
automountServiceAccountToken: false
enableServiceLinks: false
{{ include "podtls.placement" $root.Values.webhook }}
securityContext: {{ include "podtls.podSecurityContext" dict }}
containers:
  - name: test
    image: {{ include "podtls.image" (list $root dict) | quote }}
    imagePullPolicy: {{ $root.Values.image.pullPolicy }}
    args: [--eval, {{ $root.Files.Get (index . 1) | toJson }}]
    env: {{ last . | toJson }}
    resources: { requests: { cpu: 10m, memory: 32Mi }, limits: { cpu: 500m, memory: 128Mi } }
    securityContext: {{ include "podtls.containerSecurityContext" . }}
    terminationMessagePolicy: FallbackToLogsOnError
{{- end -}}

{{- $values := .Values.tests | default dict }}
{{- if ne (toString $values.enabled) "false" }}
{{- $namespace := $values.namespace | default "podtls-helm-test" }}
{{- if has $values.namespace (list (include "podtls.namespace" .) "kube-system") }}
{{- fail (printf "tests.namespace: podtls never serves the namespace %s, so name another" $namespace) }}
{{- end }}
{{- if not $values.namespace }}
apiVersion: v1
kind: Namespace
metadata:
  {{- include "podtls.testMetadata" (dict "root" . "weight" 0 "keep" true "labels" (dict "podtls.io/injection" "enabled")) | nindent 2 }}
{{- end }}
---
{{- /* A new namespace has no default account yet. */}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "podtls.testMetadata" (dict "root" . "weight" 1 "namespace" $namespace) | nindent 2 }}
---
apiVersion: v1
kind: Pod
metadata:
  {{- include "podtls.testMetadata" (dict "root" . "weight" 2 "namespace" .Release.Namespace "keep" true) | nindent 2 }}
spec:
  {{- with include "podtls.pullSecrets" . | fromJsonArray }}
  imagePullSecrets: {{ toJson . }}
  {{- end }}
  {{- $env := list
    (dict "name" "ISSUER" "value" (printf "podtls-issuer.%s.svc" (include "podtls.namespace" .)))
    (dict "name" "TEST_NAMESPACE" "value" $namespace)
  }}
  {{- include "podtls.testPod" (list . "files/test-issuer.cjs" $env) | nindent 2 }}
---
apiVersion: v1
kind: Pod
metadata:
  {{- $annotations := dict "podtls.io/inject" "true" "podtls.io/names" "pod" "podtls.io/class" ($values.class | default "default") }}
  {{- include "podtls.testMetadata" (dict "root" . "weight" 3 "namespace" $namespace "annotations" $annotations) | nindent 2 }}
spec:
  serviceAccountName: podtls-helm-test
  {{- $env = list (dict "name" "POD_IP" "valueFrom" (dict "fieldRef" (dict "fieldPath" "status.podIP"))) }}
  {{- include "podtls.testPod" (list . "files/test-certificate.cjs" $env) | nindent 2 }}
{{- end }}
