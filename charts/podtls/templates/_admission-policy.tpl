{{/*
A ValidatingAdmissionPolicy that applies to the issuer alone, and its binding. Takes (list $ NAME SPEC), with SPEC as YAML.
The match condition cannot fail, so the policy never stops another user.
*/}}
{{- define "podtls.admissionPolicy" -}}
{{- $root := first . -}}
{{- $name := print "podtls-issuer-" (index . 1) -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "podtls.labels" $root | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConditions:
    - name: issuer
      expression: request.userInfo.username == 'system:serviceaccount:{{ include "podtls.namespace" $root }}:podtls-issuer'
  {{- last . | trim | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "podtls.labels" $root | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}

{{/*
Takes (list NEW OLD KEY...), and gives CEL that is true if the two objects differ in those keys at most.
It walks the keys that are there, so it also covers fields that Kubernetes adds later.
*/}}
{{- define "podtls.sameExcept" -}}
{{- $new := printf "dyn(%s)" (index . 0) -}}
{{- $old := printf "dyn(%s)" (index . 1) -}}
{{- $free := slice . 2 | toJson -}}
{{ $new }}.all(k, k in {{ $free }} || (k in {{ $old }} && {{ $new }}[k] == {{ $old }}[k])) && {{ $old }}.all(k, k in {{ $free }} || k in {{ $new }})
{{- end }}
