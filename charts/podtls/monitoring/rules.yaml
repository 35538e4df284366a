# A plain Prometheus rule file. It expects the target labels `namespace` and `pod`, which a PodMonitor adds.
groups:
  - name: podtls
    rules:
      # Renewal is due with a third of the lifetime left. The time left is taken at the scrape,
      # since a short certificate may well expire between one scrape and the next.
      - alert: PodtlsCertificateNearExpiry
        expr: |
          podtls_certificate_expiration_timestamp_seconds - timestamp(podtls_certificate_expiration_timestamp_seconds)
            < podtls_certificate_lifetime_seconds / 4
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: >-
            Credential {{ $labels.credential }} of pod {{ $labels.namespace }}/{{ $labels.pod }} is overdue for renewal.
            The pod's Events and the log of its podtls container say why.

      # The second half covers pods without a verify-port, and evictions that a budget blocks.
      - alert: PodtlsAppStale
        expr: |
          max by (namespace, pod, credential) (podtls_served_certificate_stale) == 1
          or (
            sum by (namespace, pod, credential) (increase(podtls_reloads_total{result="failure"}[3m])) > 0
            unless sum by (namespace, pod, credential) (increase(podtls_reloads_total{result="success"}[3m])) > 0
          )
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: >-
            The app in pod {{ $labels.namespace }}/{{ $labels.pod }} has not loaded the new files of credential
            {{ $labels.credential }}. Set or fix podtls.io/reload.

      - alert: PodtlsAppUnverified
        expr: max by (namespace, pod, credential) (podtls_served_certificate_known) == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: >-
            Nothing answers on the verify-port of pod {{ $labels.namespace }}/{{ $labels.pod }}, so it is not known what
            its app serves for credential {{ $labels.credential }}.

      # Without a switch time the root signs already, or an admin is staging it. Either way it is needed now.
      - alert: PodtlsTrustStale
        expr: |
          max by (class) (podtls_pods_behind) > 0
          unless min by (class) (podtls_ca_switch_timestamp_seconds) - time() > 30 * 86400
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: >-
            Pods are not known to trust the newest root of class {{ $labels.class }}, which signs now or within 30 days.
            `podtls status` names them.

      # A managed CA signs until close to its expiry. That is as planned once its next root is published.
      - alert: PodtlsCANearExpiry
        expr: |
          max by (class) (podtls_ca_expiration_timestamp_seconds) - time()
            < clamp_max(max by (class) (podtls_ca_lifetime_seconds) / 10, 90 * 86400)
          unless max by (class) (podtls_ca_switch_timestamp_seconds)
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: >-
            The CA of class {{ $labels.class }} has under a tenth of its lifetime left, and no successor.
            Replace an imported CA. For a managed one, the class's status says what holds up its rotation.

      # CsrMismatch is the ordinary answer when a name changes between the protocol's two steps.
      # A class that is not ready refuses at the first step, so its pods show as waiting and not as failures.
      - alert: PodtlsIssuanceFailing
        expr: |
          sum by (class) (rate(podtls_issuances_total{result!~"success|CsrMismatch"}[5m]))
            / sum by (class) (rate(podtls_issuances_total[5m])) > 0.1
          or sum by (reason) (podtls_waiting_pods{reason="ClassNotReady"}) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: >-
            Pods get no certificate from {{ with $labels.class }}class {{ . }}{{ else }}a class{{ end }}.
            See `kubectl get credentialclasses` and the issuer's log.

      - alert: PodtlsClassNotReady
        expr: min by (class) (podtls_class_ready) == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Class {{ $labels.class }} is not ready. `podtls status` says why.

      - alert: PodtlsRenewalsRefused
        expr: sum by (reason) (podtls_refused_renewals) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Running pods are refused a renewal, with {{ $labels.reason }}. `podtls status` names them.

      # A stale cache has an alert of its own.
      - alert: PodtlsIssuerFault
        expr: |
          max by (kind) (podtls_faults{kind!="CacheStale"}) > 0
          or label_replace(max(podtls_trust_unpublished_namespaces), "kind", "TrustNotPublished", "", "") > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: An issuer has the fault {{ $labels.kind }}. `podtls status` has the cause.

      # A healthy watch is confirmed at least every 30 seconds.
      - alert: PodtlsWatchStale
        expr: max by (namespace, pod, resource) (podtls_watch_age_seconds) > 120
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: >-
            {{ $labels.pod }} has an outdated view of {{ $labels.resource }}.
            Check its access to the API server.

      - alert: PodtlsWebhookCertificateExpired
        expr: |
          max by (namespace, pod) (
            timestamp(podtls_webhook_certificate_expiration_timestamp_seconds) - podtls_webhook_certificate_expiration_timestamp_seconds
          ) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: >-
            The certificate of {{ $labels.pod }} has expired, so that replica admits no pod.
            Check that the issuer runs and can write the Secret podtls-webhook-tls.
