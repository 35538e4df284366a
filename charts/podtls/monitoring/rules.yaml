# A plain Prometheus rule file. It expects the target labels `namespace` and `pod`, which a PodMonitor adds.
groups:
  - name: podtls
    rules:
      # The issuers' verdicts, once for all replicas, and with the workload's namespace and pod in place of the issuer's.
      - record: pod:podtls_pod_problem:max
        expr: |
          max without (pod_namespace, pod_name) (
            label_replace(
              label_replace(
                max by (pod_namespace, pod_name, credential, class, reason, healthy) (podtls_pod_problem),
                "namespace", "$1", "pod_namespace", "(.*)"
              ),
              "pod", "$1", "pod_name", "(.*)"
            )
          )

      # The reason is no label here or in the next alert, so that an alert does not resolve when its problem gets worse.
      # The second half is the sidecar's own word, which holds while no issuer runs. Renewal is due with a third of the
      # lifetime left. The time left is taken at the scrape, since a short certificate may expire before the next.
      - alert: PodtlsCertificateNearExpiry
        expr: |
          max by (namespace, pod, credential) (
            pod:podtls_pod_problem:max{reason=~"RenewalOverdue|CertificateExpiring|CertificateExpired"}
          )
          or max by (namespace, pod, credential) (
            podtls_certificate_expiration_timestamp_seconds - timestamp(podtls_certificate_expiration_timestamp_seconds)
              < podtls_certificate_lifetime_seconds / 4
          )
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: >-
            Credential {{ $labels.credential }} of pod {{ $labels.namespace }}/{{ $labels.pod }} is overdue for renewal, near its
            expiry or past it. `podtls explain {{ $labels.pod }} -n {{ $labels.namespace }}` says why.

      # An app that podtls is about to replace has no problem, and so raises nothing.
      - alert: PodtlsAppStale
        expr: |
          max by (namespace, pod, credential) (
            pod:podtls_pod_problem:max{reason=~"ReloadFailed|ReloadNeedsShell|ServedCertificateStale|FilesNotReread|EvictionBlocked|EvictionDisabled"}
          )
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: >-
            The app in pod {{ $labels.namespace }}/{{ $labels.pod }} does not get the new files of credential
            {{ $labels.credential }}. `podtls explain {{ $labels.pod }} -n {{ $labels.namespace }}` has the fix.

      - alert: PodtlsAppUnverified
        expr: max by (namespace, pod, credential) (pod:podtls_pod_problem:max{reason="VerifyPortSilent"})
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: >-
            Nothing answers on the verify-port of pod {{ $labels.namespace }}/{{ $labels.pod }}, so it is not known what
            its app serves for credential {{ $labels.credential }}.

      # Without a switch time the root signs already, or an admin is staging it. Either way it is needed now.
      - alert: PodtlsTrustStale
        expr: |
          max by (namespace, pod, credential, class) (pod:podtls_pod_problem:max{reason="TrustStale"})
          unless on (class) min by (class) (podtls_ca_switch_timestamp_seconds) - time() > 30 * 86400
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: >-
            Pod {{ $labels.namespace }}/{{ $labels.pod }} is not known to trust the newest root of class {{ $labels.class }},
            which signs now or within 30 days.

      # The second half gives the refusal's code. Every replica counts all refusals.
      - alert: PodtlsRenewalsRefused
        expr: |
          max by (namespace, pod, credential, class) (pod:podtls_pod_problem:max{reason="RenewalRefused"})
          or max by (reason) (podtls_refused_renewals) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: >-
            {{ if $labels.pod }}Pod {{ $labels.namespace }}/{{ $labels.pod }} is refused a renewal of credential
            {{ $labels.credential }}{{ else }}Running pods are refused a renewal, with {{ $labels.reason }}{{ end }}.
            `podtls status` has the cause.

      # Every failure that no alert above has.
      - alert: PodtlsPodUnhealthy
        expr: |
          max by (namespace, pod, credential, reason) (
            pod:podtls_pod_problem:max{
              healthy="False",
              reason!~"RenewalOverdue|CertificateExpiring|CertificateExpired|TrustStale|RenewalRefused",
              reason!~"ReloadFailed|ReloadNeedsShell|ServedCertificateStale|FilesNotReread|EvictionBlocked|EvictionDisabled"
            }
          )
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: >-
            Credential {{ $labels.credential }} of pod {{ $labels.namespace }}/{{ $labels.pod }} has the problem
            {{ $labels.reason }}. `podtls explain {{ $labels.pod }} -n {{ $labels.namespace }}` has the fix.

      # Nothing is known to have failed, and after an upgrade this holds for each pod that has an older sidecar.
      - alert: PodtlsPodHealthUnknown
        expr: |
          max by (namespace, pod, credential, reason) (pod:podtls_pod_problem:max{healthy="Unknown", reason!="VerifyPortSilent"})
        for: 15m
        labels: { severity: info }
        annotations:
          summary: >-
            It is not known which certificate the app in pod {{ $labels.namespace }}/{{ $labels.pod }} holds for credential
            {{ $labels.credential }} ({{ $labels.reason }}).

      - alert: PodtlsProxyAtLimit
        expr: sum by (namespace, pod, credential) (increase(podtls_proxy_connections_total{result="over_limit"}[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: >-
            The proxy of pod {{ $labels.namespace }}/{{ $labels.pod }} has turned connections away, or ended them, at its limit.
            The sidecar's log names the clients. Raise podtls.io/proxy-max-connections if they are yours.

      - alert: PodtlsIssuerDown
        expr: absent(podtls_pods)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: >-
            No podtls issuer reports, so the alerts about pods are silent. If none runs, no certificate is issued or renewed.
            Run `podtls status`, and check that Prometheus scrapes the issuers.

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
