# For `promtool test rules`. Time starts at 0, and a series `A+BxN` is A, A+B, ... with N steps.
rule_files: [rules.yaml]
evaluation_interval: 30s
tests:
  - name: 10 s certificates, which expire between a scrape and the rule's evaluation
    interval: 20s
    input_series:
      - &issuerReports { series: 'podtls_pods{pod="a",healthy="True"}', values: 1+0x40 }
      # Always caught at its worst, just before a renewal.
      - {
          series: 'podtls_certificate_expiration_timestamp_seconds{namespace="shop",pod="renewing",credential="default"}',
          values: 3.3+20x30,
        }
      - {
          series: 'podtls_certificate_lifetime_seconds{namespace="shop",pod="renewing",credential="default"}',
          values: 10+0x30,
        }
      - {
          series: 'podtls_certificate_expiration_timestamp_seconds{namespace="shop",pod="late-once",credential="default"}',
          values: 5 25 45 61 85+20x26,
        }
      - {
          series: 'podtls_certificate_lifetime_seconds{namespace="shop",pod="late-once",credential="default"}',
          values: 10+0x30,
        }
      - {
          series: 'podtls_certificate_expiration_timestamp_seconds{namespace="shop",pod="stuck",credential="default"}',
          values: 10+0x30,
        }
      - {
          series: 'podtls_certificate_lifetime_seconds{namespace="shop",pod="stuck",credential="default"}',
          values: 10+0x30,
        }
    promql_expr_test:
      - expr: count by (pod) (count_over_time(ALERTS{alertstate="firing"}[10m]))
        eval_time: 10m
        exp_samples: [{ labels: '{pod="stuck"}', value: 1 }]
      # No other pod is even pending after an evaluation that came 10 s after the scrape.
      - expr: count by (pod) (ALERTS)
        eval_time: 4m30s
        exp_samples: [{ labels: '{pod="stuck"}', value: 1 }]
    alert_rule_test:
      - alertname: PodtlsCertificateNearExpiry
        eval_time: 90s
        exp_alerts: &overdue
          - exp_labels: { severity: critical, namespace: shop, pod: stuck, credential: default }
            exp_annotations:
              summary: >-
                Credential default of pod shop/stuck is overdue for renewal, near its expiry or past it.
                `podtls explain stuck -n shop` says why.

  - name: 7 d certificates, with a third and with a quarter left
    interval: 1m
    input_series:
      - *issuerReports
      - {
          series: 'podtls_certificate_expiration_timestamp_seconds{namespace="shop",pod="renewing",credential="default"}',
          values: 201600+0x20,
        }
      - {
          series: 'podtls_certificate_lifetime_seconds{namespace="shop",pod="renewing",credential="default"}',
          values: 604800+0x20,
        }
      - {
          series: 'podtls_certificate_expiration_timestamp_seconds{namespace="shop",pod="stuck",credential="default"}',
          values: 151800+0x20,
        }
      - {
          series: 'podtls_certificate_lifetime_seconds{namespace="shop",pod="stuck",credential="default"}',
          values: 604800+0x20,
        }
    alert_rule_test:
      - { alertname: PodtlsCertificateNearExpiry, eval_time: 9m, exp_alerts: [] }
      - { alertname: PodtlsCertificateNearExpiry, eval_time: 13m, exp_alerts: *overdue }

  - name: an app that is stale, one that catches up, and one that podtls is about to replace
    interval: 1m
    input_series:
      - *issuerReports
      # One problem follows another, and one replica follows another.
      - series: 'podtls_pod_problem{namespace="podtls",pod="a",pod_namespace="shop",pod_name="stale",credential="default",class="default",reason="ReloadFailed",healthy="False"}'
        values: 1+0x2 stale
      - series: 'podtls_pod_problem{namespace="podtls",pod="b",pod_namespace="shop",pod_name="stale",credential="default",class="default",reason="FilesNotReread",healthy="False"}'
        values: _x3 1+0x7
      - series: 'podtls_pod_problem{namespace="podtls",pod="a",pod_namespace="shop",pod_name="slow",credential="default",class="default",reason="ServedCertificateStale",healthy="False"}'
        values: 1 1 stale 1 1 stale 1 1 stale 1 1
      - {
          series: 'podtls_served_certificate_stale{namespace="shop",pod="replaced",credential="default"}',
          values: 1+0x10,
        }
    alert_rule_test:
      - { alertname: PodtlsAppStale, eval_time: 4m, exp_alerts: [] }
      - alertname: PodtlsAppStale
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: shop, pod: stale, credential: default }
            exp_annotations:
              summary: >-
                The app in pod shop/stale does not get the new files of credential default.
                `podtls explain stale -n shop` has the fix.

  - name: a certificate that both the issuer and the sidecar find overdue, and then every issuer gone
    interval: 1m
    input_series:
      - { series: 'podtls_pods{pod="a",healthy="False"}', values: 1+0x4 stale }
      - series: 'podtls_pod_problem{namespace="podtls",pod="a",pod_namespace="shop",pod_name="stuck",credential="default",class="default",reason="RenewalOverdue",healthy="False"}'
        values: 1+0x4 stale
      - series: 'podtls_certificate_expiration_timestamp_seconds{namespace="shop",pod="stuck",credential="default",job="sidecar"}'
        values: 10+0x15
      - series: 'podtls_certificate_lifetime_seconds{namespace="shop",pod="stuck",credential="default",job="sidecar"}'
        values: 600+0x15
    alert_rule_test:
      - { alertname: PodtlsCertificateNearExpiry, eval_time: 3m, exp_alerts: *overdue }
      - { alertname: PodtlsCertificateNearExpiry, eval_time: 5m30s, exp_alerts: *overdue }
      - { alertname: PodtlsIssuerDown, eval_time: 9m, exp_alerts: [] }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples:
          - { labels: '{alertname="PodtlsCertificateNearExpiry"}', value: 1 }
          - { labels: '{alertname="PodtlsIssuerDown"}', value: 1 }

  - name: a refused renewal, which both replicas count
    interval: 1m
    input_series:
      - *issuerReports
      - series: 'podtls_pod_problem{namespace="podtls",pod="a",pod_namespace="shop",pod_name="web",credential="default",class="default",reason="RenewalRefused",healthy="False"}'
        values: 1+0x10
      - { series: 'podtls_refused_renewals{pod="a",reason="SignerDenied"}', values: 1+0x10 }
      - { series: 'podtls_refused_renewals{pod="b",reason="SignerDenied"}', values: 1+0x10 }
    alert_rule_test:
      - alertname: PodtlsRenewalsRefused
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, namespace: shop, pod: web, credential: default, class: default }
            exp_annotations:
              summary: Pod shop/web is refused a renewal of credential default. `podtls status` has the cause.
          - exp_labels: { severity: warning, reason: SignerDenied }
            exp_annotations:
              summary: Running pods are refused a renewal, with SignerDenied. `podtls status` has the cause.

  - name: a CA near its expiry, by its own lifetime, told once for both replicas
    interval: 1m
    input_series:
      - *issuerReports
      # 29 days left of a year
      - { series: 'podtls_ca_expiration_timestamp_seconds{pod="a",class="imported"}', values: 2505600+0x20 }
      - { series: 'podtls_ca_expiration_timestamp_seconds{pod="b",class="imported"}', values: 2505600+0x20 }
      - { series: 'podtls_ca_lifetime_seconds{pod="a",class="imported"}', values: 31536000+0x20 }
      - { series: 'podtls_ca_lifetime_seconds{pod="b",class="imported"}', values: 31536000+0x20 }
      # 20 days left of 30, and 2 of 30
      - { series: 'podtls_ca_expiration_timestamp_seconds{pod="a",class="monthly"}', values: 1728000+0x20 }
      - { series: 'podtls_ca_lifetime_seconds{pod="a",class="monthly"}', values: 2592000+0x20 }
      - { series: 'podtls_ca_expiration_timestamp_seconds{pod="a",class="stuck"}', values: 172800+0x20 }
      - { series: 'podtls_ca_lifetime_seconds{pod="a",class="stuck"}', values: 2592000+0x20 }
      # 200 days left of ten years, and 60 with a next root published
      - { series: 'podtls_ca_expiration_timestamp_seconds{pod="a",class="decade"}', values: 17280000+0x20 }
      - { series: 'podtls_ca_lifetime_seconds{pod="a",class="decade"}', values: 315360000+0x20 }
      - { series: 'podtls_ca_expiration_timestamp_seconds{pod="a",class="default"}', values: 5184000+0x20 }
      - { series: 'podtls_ca_lifetime_seconds{pod="a",class="default"}', values: 315360000+0x20 }
      - { series: 'podtls_ca_switch_timestamp_seconds{pod="a",class="default"}', values: 1468800+0x20 }
    promql_expr_test:
      - expr: count by (alertname, class) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="PodtlsCANearExpiry",class="imported"}', value: 1 }
          - { labels: '{alertname="PodtlsCANearExpiry",class="stuck"}', value: 1 }

  - name: pods behind a root that signs in a year, in four weeks and already
    interval: 1m
    input_series:
      - *issuerReports
      - series: 'podtls_pod_problem{namespace="podtls",pod="a",pod_namespace="shop",pod_name="early",credential="default",class="far",reason="TrustStale",healthy="False"}'
        values: 1+0x20
      - series: 'podtls_pod_problem{namespace="podtls",pod="a",pod_namespace="shop",pod_name="late",credential="default",class="near",reason="TrustStale",healthy="False"}'
        values: 1+0x20
      - series: 'podtls_pod_problem{namespace="podtls",pod="a",pod_namespace="shop",pod_name="broken",credential="default",class="switched",reason="TrustStale",healthy="False"}'
        values: 1+0x20
      - series: 'podtls_pod_problem{namespace="podtls",pod="a",pod_namespace="shop",pod_name="reloading",credential="default",class="near",reason="TrustStale",healthy="False"}'
        values: 1 1 stale
      - { series: 'podtls_ca_switch_timestamp_seconds{pod="a",class="far"}', values: 31536000+0x20 }
      - { series: 'podtls_ca_switch_timestamp_seconds{pod="a",class="near"}', values: 2419200+0x20 }
    promql_expr_test:
      - expr: count by (alertname, class, pod) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="PodtlsTrustStale",class="near",pod="late"}', value: 1 }
          - { labels: '{alertname="PodtlsTrustStale",class="switched",pod="broken"}', value: 1 }

  - name: a verify-port that never answers, beside an app that starts slowly
    interval: 1m
    input_series:
      - *issuerReports
      - series: 'podtls_pod_problem{namespace="podtls",pod="a",pod_namespace="shop",pod_name="silent",credential="default",class="default",reason="VerifyPortSilent",healthy="Unknown"}'
        values: 1+0x20
      - series: 'podtls_pod_problem{namespace="podtls",pod="a",pod_namespace="shop",pod_name="slow",credential="default",class="default",reason="VerifyPortSilent",healthy="Unknown"}'
        values: 1+0x5 stale
    promql_expr_test:
      - expr: count by (alertname, pod) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{alertname="PodtlsAppUnverified",pod="silent"}', value: 1 }]

  - name: a class that fails, beside a busy one and a racing one
    interval: 1m
    input_series:
      - *issuerReports
      - { series: 'podtls_issuances_total{class="external",result="SignerTimeout"}', values: 1+1x15 }
      - { series: 'podtls_issuances_total{class="busy",result="success"}', values: 0+600x15 }
      - { series: 'podtls_issuances_total{class="busy",result="Unavailable"}', values: 0+1x15 }
      - { series: 'podtls_issuances_total{class="racing",result="CsrMismatch"}', values: 0+1x15 }
      - { series: 'podtls_issuances_total{class="fixed",result="SignerFailed"}', values: 0 4 8+0x13 }
      - { series: 'podtls_waiting_pods{reason="WaitingForPodIP"}', values: 3+0x15 }
      - { series: 'podtls_waiting_pods{reason="ClassNotReady"}', values: 1+0x15 }
    alert_rule_test:
      - alertname: PodtlsIssuanceFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, class: external }
            exp_annotations:
              summary: Pods get no certificate from class external. See `kubectl get credentialclasses` and the issuer's log.
          - exp_labels: { severity: warning, reason: ClassNotReady }
            exp_annotations:
              summary: Pods get no certificate from a class. See `kubectl get credentialclasses` and the issuer's log.

  - name: a watch that has gone silent
    interval: 1m
    input_series:
      - *issuerReports
      - { series: 'podtls_watch_age_seconds{namespace="podtls",pod="a",resource="pods"}', values: 10+60x10 }
      - { series: 'podtls_watch_age_seconds{namespace="podtls",pod="b",resource="pods"}', values: 29+0x10 }
    promql_expr_test:
      - expr: count by (alertname, pod, resource) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{ labels: '{alertname="PodtlsWatchStale",pod="a",resource="pods"}', value: 1 }]

  - name: a class that is not ready, and faults
    interval: 1m
    input_series:
      - *issuerReports
      - { series: 'podtls_class_ready{pod="a",class="broken"}', values: 1+0x15 }
      - { series: 'podtls_class_ready{pod="b",class="broken"}', values: 0+0x15 }
      - { series: 'podtls_class_ready{pod="b",class="new"}', values: 0 0 1+0x13 }
      - { series: 'podtls_faults{pod="a",kind="ServingCA"}', values: 1+0x15 }
      - { series: 'podtls_faults{pod="a",kind="Overloaded"}', values: 0+0x15 }
      - { series: 'podtls_trust_unpublished_namespaces{pod="a",class="default"}', values: 1+0x15 }
    promql_expr_test:
      - expr: count by (alertname, class, reason, kind) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="PodtlsClassNotReady",class="broken"}', value: 1 }
          - { labels: '{alertname="PodtlsIssuerFault",kind="ServingCA"}', value: 1 }
          - { labels: '{alertname="PodtlsIssuerFault",kind="TrustNotPublished"}', value: 1 }

  - name: a webhook replica that does not get its next certificate
    interval: 1m
    input_series:
      - *issuerReports
      - { series: 'podtls_webhook_certificate_expiration_timestamp_seconds{pod="stuck"}', values: 300+0x10 }
      - { series: 'podtls_webhook_certificate_expiration_timestamp_seconds{pod="renewed"}', values: 300 300 900+0x8 }
    promql_expr_test:
      - { expr: 'ALERTS{alertname="PodtlsWebhookCertificateExpired"}', eval_time: 5m, exp_samples: [] }
      - expr: count by (alertname, pod) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples: [{ labels: '{alertname="PodtlsWebhookCertificateExpired",pod="stuck"}', value: 1 }]

  - name: a proxy that reaches its limit once
    interval: 1m
    input_series:
      - *issuerReports
      - { series: 'podtls_proxy_connections_total{pod="full",result="over_limit"}', values: 0 0 7+0x20 }
      - { series: 'podtls_proxy_connections_total{pod="busy",result="forwarded"}', values: 0+900x20 }
    promql_expr_test:
      - expr: count by (alertname, pod) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples: [{ labels: '{alertname="PodtlsProxyAtLimit",pod="full"}', value: 1 }]
      - { expr: ALERTS, eval_time: 15m, exp_samples: [] }
