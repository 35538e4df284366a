{{- /* These narrow three of the issuer's rights further than RBAC can. The API server itself writes managedFields and generation. */ -}}

{{- define "podtls.podStatusPolicy" }}
matchConstraints:
  resourceRules:
    - { apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/status] }
variables:
  - { name: annotations, expression: "object.metadata.?annotations.orValue({})" }
  - { name: oldAnnotations, expression: "oldObject.metadata.?annotations.orValue({})" }
validations:
  - message: of a pod's metadata, the issuer may change only the annotation podtls.io/record
    reason: Forbidden
    expression: >-
      {{ include "podtls.sameExcept" (list "object.metadata" "oldObject.metadata" "annotations" "managedFields") }} &&
      {{ include "podtls.sameExcept" (list "variables.annotations" "variables.oldAnnotations" "podtls.io/record") }}
  - message: of a pod's status, the issuer may change only the condition podtls.io/Healthy
    reason: Forbidden
    expression: >-
      {{ include "podtls.sameExcept" (list "object.status" "oldObject.status" "conditions") }} &&
      object.status.?conditions.orValue([]).filter(c, c.type != 'podtls.io/Healthy') ==
      oldObject.status.?conditions.orValue([]).filter(c, c.type != 'podtls.io/Healthy')
{{- end }}

{{- define "podtls.evictionPolicy" }}
matchConstraints:
  resourceRules:
    - { apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction] }
validations:
  - message: the issuer may evict pods only in namespaces that have opted in to podtls
    reason: Forbidden
    expression: >-
      namespaceObject.metadata.?labels[?'podtls.io/injection'].orValue('') == 'enabled' &&
      !(request.namespace in ['kube-system', '{{ include "podtls.namespace" . }}'])
{{- end }}

{{- define "podtls.webhookPolicy" }}
matchConstraints:
  resourceRules:
    - { apiGroups: [admissionregistration.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [mutatingwebhookconfigurations] }
variables:
  - { name: webhooks, expression: "dyn(object).?webhooks.orValue([])" }
  - { name: oldWebhooks, expression: "dyn(oldObject).?webhooks.orValue([])" }
validations:
  - message: of its webhook configuration, the issuer may change only caBundle
    reason: Forbidden
    expression: >-
      {{ include "podtls.sameExcept" (list "object" "oldObject" "metadata" "webhooks") }} &&
      {{ include "podtls.sameExcept" (list "object.metadata" "oldObject.metadata" "generation" "managedFields") }} &&
      variables.webhooks.map(hook, hook.name) == variables.oldWebhooks.map(hook, hook.name) &&
      variables.webhooks.all(hook, variables.oldWebhooks.exists(old,
      {{ include "podtls.sameExcept" (list "hook" "old" "clientConfig") }} &&
      {{ include "podtls.sameExcept" (list "hook.clientConfig" "old.clientConfig" "caBundle") }}))
{{- end -}}

{{ include "podtls.admissionPolicy" (list . "pod-status" (include "podtls.podStatusPolicy" .)) }}
---
{{ include "podtls.admissionPolicy" (list . "eviction" (include "podtls.evictionPolicy" .)) }}
---
{{ include "podtls.admissionPolicy" (list . "webhook" (include "podtls.webhookPolicy" .)) }}
