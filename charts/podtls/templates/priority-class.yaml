{{- /* A pod that outranked podtls could preempt it, and then wait for it for ever. */ -}}
{{- if not (and .Values.issuer.priorityClassName .Values.webhook.priorityClassName) }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: podtls
  labels:
    {{- include "podtls.labels" . | nindent 4 }}
# The highest that Kubernetes allows outside its own two classes, which some platforms keep for kube-system.
value: 1000000000
description: For the issuer and the webhook of podtls, which other pods wait for.
---
{{- /* Kubernetes lets every pod name every PriorityClass, so a tenant could preempt all others with this one. */}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: podtls-priority
  labels:
    {{- include "podtls.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - { key: kubernetes.io/metadata.name, operator: NotIn, values: [{{ quote (include "podtls.namespace" .) }}] }
    resourceRules:
      - { apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods] }
  validations:
    - expression: "!has(object.spec.priorityClassName) || object.spec.priorityClassName != 'podtls'"
      message: "the PriorityClass podtls is for podtls's own pods: name another"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: podtls-priority
  labels:
    {{- include "podtls.labels" . | nindent 4 }}
spec:
  policyName: podtls-priority
  validationActions: [Deny]
{{- end }}
