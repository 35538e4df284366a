# Three etcd members with peer and client TLS. etcd takes each new certificate by itself, but reads its roots only when
# it starts. So podtls replaces the members one at a time when a CA rotation begins.
# It admits every certificate of its class, so that class serves only the namespace etcd. For another, change the selector.
#   kubectl create namespace etcd
#   kubectl label namespace etcd podtls.io/injection=enabled
#   kubectl -n etcd apply -f examples/etcd
apiVersion: podtls.io/v1alpha1
kind: CredentialClass
metadata: { name: etcd }
spec:
  namespaceSelector:
    matchLabels: { kubernetes.io/metadata.name: etcd }
  source: { managedCA: {} }
---
apiVersion: v1
kind: Service
metadata: { name: etcd }
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app: etcd }
  ports: [{ name: client, port: 2379 }, { name: peer, port: 2380 }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: etcd }
spec:
  maxUnavailable: 1
  selector: { matchLabels: { app: etcd } }
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: etcd }
spec:
  serviceName: etcd
  replicas: 3
  podManagementPolicy: Parallel
  selector: { matchLabels: { app: etcd } }
  template:
    metadata:
      labels: { app: etcd }
      annotations:
        podtls.io/inject: "true"
        podtls.io/app: etcd
        podtls.io/class: etcd
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: etcd
          image: quay.io/coreos/etcd:v3.6.15
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          env:
            - { name: POD, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
            - { name: NAMESPACE, valueFrom: { fieldRef: { fieldPath: metadata.namespace } } }
            - { name: DOMAIN, value: etcd.$(NAMESPACE).svc.cluster.local }
          command:
            - etcd
            - --name=$(POD)
            - --data-dir=/data/etcd
            - --logger=zap
            - --heartbeat-interval=500
            - --election-timeout=5000
            - --pre-vote
            - --listen-client-urls=https://0.0.0.0:2379
            - --listen-peer-urls=https://0.0.0.0:2380
            - --listen-metrics-urls=http://0.0.0.0:2381
            - --advertise-client-urls=https://$(POD).$(DOMAIN):2379
            - --initial-advertise-peer-urls=https://$(POD).$(DOMAIN):2380
            - --initial-cluster=etcd-0=https://etcd-0.$(DOMAIN):2380,etcd-1=https://etcd-1.$(DOMAIN):2380,etcd-2=https://etcd-2.$(DOMAIN):2380
            - --client-cert-auth
            - --cert-file=/var/run/podtls/tls.crt
            - --key-file=/var/run/podtls/tls.key
            - --trusted-ca-file=/var/run/podtls/ca.crt
            - --peer-client-cert-auth
            - --peer-cert-file=/var/run/podtls/tls.crt
            - --peer-key-file=/var/run/podtls/tls.key
            - --peer-trusted-ca-file=/var/run/podtls/ca.crt
          # A member is healthy only as part of a quorum, so the next one is not evicted before this one has rejoined.
          readinessProbe:
            httpGet: { path: /health, port: 2381 }
            periodSeconds: 2
            timeoutSeconds: 5
          volumeMounts: [{ name: data, mountPath: /data }]
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 1Gi } }
