{{- $resources := .Values.sidecar.resources -}}
{{- $presets := dict -}}
{{- range $name, $options := .Values.presets -}}
{{- if kindIs "map" $options }}{{ $_ := set $presets $name (include "podtls.strings" $options | fromJson) }}{{ end -}}
{{- end -}}
{{- $injection := dict
  "namespace" (include "podtls.namespace" .)
  "image" (include "podtls.image" (list . dict))
  "imagePullPolicy" .Values.image.pullPolicy
  "imagePullSecrets" (include "podtls.secretNames" .Values.sidecar.imagePullSecrets | fromJsonArray)
  "eviction" (include "podtls.eviction" . | eq "true")
  "readOnlyMounts" (.Values.sidecar.readOnlyMounts | default false)
  "presets" $presets
  "resources" (dict
    "requests" (dict "cpu" (toString $resources.requests.cpu) "memory" (toString $resources.requests.memory))
    "limits" (dict "cpu" (toString $resources.limits.cpu) "memory" (toString $resources.limits.memory))
    "guaranteedCpu" (toString $resources.guaranteedCpu))
-}}
{{- $settings := merge (dict "injection" $injection "tlsDirectory" "/tls") (include "podtls.webhookPorts" . | fromJson) -}}
{{- /* The issuer writes this Secret. It is not optional: the kubelet retries a missing one sooner than it refreshes an empty one. */ -}}
{{- $volume := dict "name" "tls" "secret" (dict "secretName" "podtls-webhook-tls") -}}
{{ include "podtls.component" (dict "root" . "name" "webhook" "settings" $settings "volume" $volume "mountPath" "/tls") }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "podtls.metadata" (list . "webhook") | nindent 2 }}
spec:
  selector:
    {{- include "podtls.selector" "webhook" | nindent 4 }}
  ports:
    - { name: https, port: 443, targetPort: https }
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: podtls
  labels:
    {{- include "podtls.labels" . | nindent 4 }}
  annotations:
    # AKS would otherwise rewrite namespaceSelector and own it, and Helm 4 could no longer upgrade.
    admissions.enforcer/disabled: "true"
webhooks:
  - name: inject.podtls.io
    admissionReviewVersions: [v1]
    # The issuer adds the caBundle.
    clientConfig:
      service: { namespace: {{ quote (include "podtls.namespace" .) }}, name: podtls-webhook, path: /mutate, port: 443 }
    rules:
      - { apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: Namespaced }
    namespaceSelector:
      matchLabels:
        podtls.io/injection: enabled
      matchExpressions:
        - { key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, {{ quote (include "podtls.namespace" .) }}] }
    # No other pod reaches the webhook, so no other pod depends on it.
    matchConditions:
      - name: annotated
        expression: has(object.metadata.annotations) && 'podtls.io/inject' in object.metadata.annotations
      # In every spelling that the webhook reads as false.
      - name: not-opted-out
        expression: >-
          !object.metadata.?annotations[?'podtls.io/inject'].orValue('').matches(r'(?i)^\s*false\s*,?\s*$')
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    sideEffects: None
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds | default 10 }}
