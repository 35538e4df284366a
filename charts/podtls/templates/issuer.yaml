{{- $settings := dict
  "port" 9404
  "metricsPort" 9406
  "namespace" (include "podtls.namespace" .)
  "clusterDomain" .Values.clusterDomain
  "trustDomain" (.Values.trustDomain | default "")
  "webhookConfiguration" "podtls"
  "servingCA" .Values.servingCA
  "maxPolls" .Values.issuer.maxPolls
  "perPod" .Values.issuer.perPod
  "tokenVerification" (.Values.issuer.tokenVerification | default "auto")
  "pkcs11Module" ((.Values.pkcs11).module | default "")
  "eviction" (include "podtls.eviction" . | eq "true")
  "hosts" (.Values.hosts.enabled | default false)
  "certManager" (.Values.signers.certManager | default false)
  "csrSigners" (.Values.signers.kubernetesCSR | default list)
  "secretNamespaces" (.Values.secretSource.namespaces | default list)
-}}
{{- /* kadmin reads and writes keytabs as files, which must not reach a disk. */ -}}
{{- $volume := dict "name" "tmp" "emptyDir" (dict "medium" "Memory" "sizeLimit" "16Mi") -}}
{{ include "podtls.component" (dict "root" . "name" "issuer" "settings" $settings "volume" $volume "mountPath" "/tmp") }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "podtls.metadata" (list . "issuer") | nindent 2 }}
  annotations:
    # Pods without cluster DNS dial this Service's address, so a reinstall must find the same one.
    helm.sh/resource-policy: keep
spec:
  {{- with .Values.issuer.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  selector:
    {{- include "podtls.selector" "issuer" | nindent 4 }}
  ports:
    - { name: tls, port: 9404, targetPort: https }
