{{- /* The webhook reads what a sidecar must fit into, and how a sidecar finds and recognises the issuer. It writes only Events about itself. */ -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podtls-webhook
  labels:
    {{- include "podtls.labels" . | nindent 4 }}
rules:
  - { apiGroups: [""], resources: [limitranges, resourcequotas], verbs: [list, watch] }
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [podtls]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "podtls.metadata" (list . "webhook") | nindent 2 }}
rules:
  - { apiGroups: [""], resources: [services], resourceNames: [podtls-issuer], verbs: [list, watch] }
  - { apiGroups: [""], resources: [events], verbs: [create] }
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: podtls-webhook
  {{- if eq $kind "Role" }}
  namespace: {{ quote (include "podtls.namespace" $) }}
  {{- end }}
  labels:
    {{- include "podtls.labels" $ | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: podtls-webhook }
subjects:
  - { kind: ServiceAccount, name: podtls-webhook, namespace: {{ quote (include "podtls.namespace" $) }} }
{{- end }}
