{{- /* The issuer's rights. */ -}}
{{- define "podtls.binding" -}}
{{- $root := first . -}}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ index . 1 }}, name: {{ last . }} }
subjects:
  - { kind: ServiceAccount, name: podtls-issuer, namespace: {{ quote (include "podtls.namespace" $root) }} }
{{- end -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podtls-issuer
  labels:
    {{- include "podtls.labels" . | nindent 4 }}
rules:
  - { apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create] }
  - { apiGroups: [""], resources: [pods, namespaces, serviceaccounts], verbs: [get, list, watch] }
  # admission-policies.yaml narrows this right, the eviction of pods and the update of the webhook configuration.
  - { apiGroups: [""], resources: [pods/status], verbs: [patch] }
  - { apiGroups: [""], resources: [services, nodes], verbs: [list, watch] }
  - { apiGroups: [""], resources: [events], verbs: [create, delete] }
  # Server-side apply names its object, so even "create" can be limited to that name.
  - { apiGroups: [""], resources: [configmaps], resourceNames: [podtls-trust], verbs: [get, list, watch, create, patch, delete] }
  - { apiGroups: [certificates.k8s.io], resources: [clustertrustbundles], verbs: [create, patch, delete] }
  - { apiGroups: [certificates.k8s.io], resources: [signers], resourceNames: ["podtls.io/*"], verbs: [attest] }
  - { apiGroups: [podtls.io], resources: [credentialclasses], verbs: [list, watch] }
  - { apiGroups: [podtls.io], resources: [credentialclasses/status], verbs: [update] }
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [podtls]
    verbs: [list, watch, update]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [podlisteners.listeners.stackable.tech]
    verbs: [list, watch]
  - { apiGroups: [listeners.stackable.tech], resources: [podlisteners], verbs: [list, watch] }
  {{- if .Values.hosts.enabled }}
  - { apiGroups: [""], resources: [configmaps], verbs: [list, watch] }
  {{- end }}
  {{- if include "podtls.eviction" . }}
  - { apiGroups: [""], resources: [pods/eviction], verbs: [create] }
  # Before an eviction, the issuer reads how many pods the controller should have.
  - { apiGroups: [apps], resources: [replicasets, statefulsets, daemonsets], verbs: [get] }
  - { apiGroups: [""], resources: [replicationcontrollers], verbs: [get] }
  {{- end }}
  {{- with .Values.signers.kubernetesCSR }}
  {{- range . }}
  {{- if regexMatch "^([^/]*\\.)?kubernetes\\.io/" . }}
  {{- fail (printf "signers.kubernetesCSR: %s makes API or kubelet credentials; the kubernetes.io/* signers are refused" .) }}
  {{- end }}
  {{- end }}
  - { apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [create, get, list, watch, delete] }
  - { apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests/approval], verbs: [update] }
  - { apiGroups: [certificates.k8s.io], resources: [signers], resourceNames: {{ toJson . }}, verbs: [approve] }
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: podtls-issuer
  labels:
    {{- include "podtls.labels" . | nindent 4 }}
{{ include "podtls.binding" (list . "ClusterRole" "podtls-issuer") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "podtls.metadata" (list . "issuer") | nindent 2 }}
rules:
  # Without "delete", no fault of the issuer can remove a CA.
  - { apiGroups: [""], resources: [secrets], verbs: [list, watch, create, update] }
  - { apiGroups: [""], resources: [configmaps], verbs: [list, watch, create, update] }
  - { apiGroups: [""], resources: [events], verbs: [list, watch] }
  - { apiGroups: [apps], resources: [deployments], resourceNames: [podtls-webhook], verbs: [list, watch] }
  {{- if .Values.signers.certManager }}
  - { apiGroups: [cert-manager.io], resources: [certificaterequests], verbs: [create, list, watch, delete] }
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "podtls.metadata" (list . "issuer") | nindent 2 }}
{{ include "podtls.binding" (list . "Role" "podtls-issuer") }}
{{- range .Values.secretSource.namespaces }}
{{- if eq . (include "podtls.namespace" $) }}
{{- fail "secretSource.namespaces: podtls's own namespace holds its CAs, and is never searched" }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: podtls-secret-source
  namespace: {{ quote . }}
  labels:
    {{- include "podtls.labels" $ | nindent 4 }}
rules:
  - { apiGroups: [""], resources: [secrets], verbs: [list, watch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: podtls-secret-source
  namespace: {{ quote . }}
  labels:
    {{- include "podtls.labels" $ | nindent 4 }}
{{ include "podtls.binding" (list $ "Role" "podtls-secret-source") }}
{{- end }}
