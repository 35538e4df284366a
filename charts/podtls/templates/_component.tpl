{{/*
What the issuer and the webhook have in common: account, Deployment, disruption budget and autoscaler.
Takes a dict of root, name, settings with the two ports, and the one volume with its mountPath.
*/}}
{{- define "podtls.component" -}}
{{- $root := .root -}}
{{- $values := get $root.Values .name -}}
{{- $metadata := include "podtls.metadata" (list $root .name) -}}
{{- $settings := merge (dict "logLevel" $root.Values.logLevel) .settings -}}
{{- $securityContext := include "podtls.podSecurityContext" $values | fromJson -}}
{{- if lt (min $settings.port $settings.metricsPort) 1024 -}}
{{- /* Lets a user other than root listen there. Pod Security "restricted" allows this sysctl. */ -}}
{{- $_ := merge $securityContext (dict "sysctls" (list (dict "name" "net.ipv4.ip_unprivileged_port_start" "value" "0"))) -}}
{{- end -}}
{{- /* The API server and starting sidecars call from outside any mesh, and a mesh's proxy could refuse them. */ -}}
{{- $podLabels := merge (include "podtls.strings" $values.podLabels | fromJson) (dict "sidecar.istio.io/inject" "false" "istio.io/dataplane-mode" "none") -}}
{{- $podAnnotations := merge (include "podtls.strings" $values.podAnnotations | fromJson) (dict "linkerd.io/inject" "disabled") -}}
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
  {{- if not ($values.autoscaling).enabled }}
  replicas: {{ $values.replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "podtls.selector" .name | nindent 6 }}
  strategy:
    {{- /* On the host's network a node holds one replica, so an old one may have to make room for a new one. */}}
    rollingUpdate: { maxSurge: 1, maxUnavailable: {{ $values.hostNetwork | default false | ternary 1 0 }} }
  template:
    metadata:
      labels:
        {{- include "podtls.labelsWith" (list $root $podLabels) | nindent 8 }}
        app.kubernetes.io/component: {{ .name }}
      annotations: {{ toJson $podAnnotations }}
    spec:
      serviceAccountName: podtls-{{ .name }}
      automountServiceAccountToken: true
      enableServiceLinks: false
      {{- if $values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- with include "podtls.pullSecrets" $root | fromJsonArray }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      priorityClassName: {{ $values.priorityClassName | default "podtls" | quote }}
      {{- include "podtls.placement" $values | nindent 6 }}
      {{- with $values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      topologySpreadConstraints: {{ include "podtls.topologySpread" (list .name $values.topologySpreadConstraints) }}
      securityContext: {{ toJson $securityContext }}
      containers:
        - name: {{ .name }}
          image: {{ include "podtls.image" (list $root $values.image) | quote }}
          imagePullPolicy: {{ ($values.image).pullPolicy | default $root.Values.image.pullPolicy }}
          {{- if eq .name "webhook" }}
          {{- /* Without a limit on both parts of its heap, V8 would let the garbage of large pods grow past the container's memory limit. */}}
          args: [--max-old-space-size=96, --max-semi-space-size=4, /app/webhook.cjs]
          {{- else }}
          {{- /* Where V8 sees no memory limit, it sizes its young generation for the whole node, at a cost of over 100 MiB. */}}
          args: [--max-semi-space-size=4, /app/issuer.cjs]
          {{- end }}
          env:
            - name: PODTLS_SETTINGS
              {{- /* The kubelet would expand $(NAME) and $$ in a preset's command. */}}
              value: {{ toJson $settings | replace "$" "\\u0024" | quote }}
            - { name: PODTLS_POD_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
            - { name: PODTLS_POD_UID, valueFrom: { fieldRef: { fieldPath: metadata.uid } } }
            {{- range $values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - { name: https, containerPort: {{ $settings.port }} }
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
          resources: {{ $values.resources | default dict | toJson }}
          securityContext: {{ include "podtls.containerSecurityContext" . }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - { name: {{ .volume.name }}, mountPath: {{ .mountPath }} }
            {{- range $values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- range prepend ($values.extraVolumes | default list) .volume }}
        - {{ toJson . }}
        {{- end }}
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
{{- if ($values.autoscaling).enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- $metadata | nindent 2 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: podtls-{{ .name }} }
  minReplicas: {{ $values.replicas }}
  maxReplicas: {{ $values.autoscaling.maxReplicas | default 10 }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: {{ $values.autoscaling.targetCPUUtilizationPercentage | default 300 }} }
    {{- with $values.autoscaling.targetPolls }}
    - type: Pods
      pods:
        metric: { name: podtls_held_polls }
        target: { type: AverageValue, averageValue: {{ int64 . | quote }} }
    {{- end }}
{{- end }}
{{- end }}
