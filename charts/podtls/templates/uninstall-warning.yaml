{{- /*
Helm prints no notes on an uninstall, and a hook that cannot start would block it. But Helm and kubectl print the API
server's warnings, and Helm deletes this policy after the Deployments.
*/ -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: podtls-uninstall-warning
  labels:
    {{- include "podtls.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    namespaceSelector:
      matchLabels: { kubernetes.io/metadata.name: {{ quote (include "podtls.namespace" .) }} }
    resourceRules:
      - { apiGroups: [apps], apiVersions: [v1], operations: [DELETE], resources: [deployments], resourceNames: [podtls-issuer] }
  validations:
    - expression: "false"
      message: >-
        the podtls issuer is being removed. Running pods keep their files, but their certificates are not renewed and will expire,
        by default in 8 to 24 hours. After an uninstall, new annotated pods start without certificates.
        List the running ones with: kubectl get pods -A -l podtls.io/injected.
        They renew again if you install podtls in the namespace {{ include "podtls.namespace" . }}, which still holds the CAs
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: podtls-uninstall-warning
  labels:
    {{- include "podtls.labels" . | nindent 4 }}
spec:
  policyName: podtls-uninstall-warning
  validationActions: [Warn]
