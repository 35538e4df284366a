{{/*
What the issuer and the webhook have in common: account, Deployment, disruption budget and autoscaler.
Takes a dict of root, name, port, settings, and the one volume with its mountPath.
*/}}
{{- define "podtls.component" -}}
{{- $root := .root -}}
{{- $values := get $root.Values .name -}}
{{- $image := merge (deepCopy ($values.image | default dict)) $root.Values.image -}}
{{- $metadata := include "podtls.metadata" (list $root .name) -}}
{{- $settings := merge (dict "port" .port "metricsPort" 9406 "logLevel" $root.Values.logLevel) .settings -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- $metadata | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- $metadata | nindent 2 }}
spec:
  {{- if not $values.autoscaling.enabled }}
  replicas: {{ $values.replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "podtls.selector" .name | nindent 6 }}
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  template:
    metadata:
      labels:
        {{- include "podtls.labels" $root | nindent 8 }}
        app.kubernetes.io/component: {{ .name }}
      {{- with $values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: podtls-{{ .name }}
      automountServiceAccountToken: {{ eq .name "issuer" }}
      enableServiceLinks: false
      {{- with include "podtls.secretNames" $root.Values.imagePullSecrets | fromJsonArray }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- with $values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      nodeSelector: {{ merge (deepCopy $values.nodeSelector) (dict "kubernetes.io/os" "linux") | toJson }}
      {{- with $values.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      {{- with $values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "podtls.selector" $.name | nindent 14 }}
        {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: {{ .name }}
          image: {{ include "podtls.image" (list $root $image) | quote }}
          imagePullPolicy: {{ $image.pullPolicy }}
          args: [/app/{{ .name }}.cjs]
          env:
            - name: PODTLS_SETTINGS
              value: {{ toJson $settings | quote }}
          ports:
            - { name: https, containerPort: {{ .port }} }
            - { name: metrics, containerPort: {{ $settings.metricsPort }} }
          startupProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 600
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 10
            failureThreshold: 6
          lifecycle:
            # Serves on while kube-proxy and the API server learn that this pod is leaving.
            preStop:
              sleep: { seconds: 3 }
          resources: {{ toJson $values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - { name: {{ .volume.name }}, mountPath: {{ .mountPath }} }
      volumes:
        - {{ toJson .volume }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- $metadata | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "podtls.selector" .name | nindent 6 }}
{{- if $values.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- $metadata | nindent 2 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: podtls-{{ .name }} }
  minReplicas: {{ $values.replicas }}
  maxReplicas: {{ $values.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: {{ $values.autoscaling.targetCPUUtilizationPercentage }} }
    {{- with $values.autoscaling.targetPolls }}
    - type: Pods
      pods:
        metric: { name: podtls_held_polls }
        target: { type: AverageValue, averageValue: {{ int64 . | quote }} }
    {{- end }}
{{- end }}
{{- end }}
