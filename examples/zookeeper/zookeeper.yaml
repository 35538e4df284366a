# Three ZooKeeper members that talk to each other and to clients over mutual TLS, and reload their stores by themselves.
# It admits every certificate of its class, so that class serves only the namespace zookeeper. For another, change the selector.
#   kubectl create namespace zookeeper
#   kubectl label namespace zookeeper podtls.io/injection=enabled
#   kubectl -n zookeeper apply -f examples/zookeeper
apiVersion: podtls.io/v1alpha1
kind: CredentialClass
metadata: { name: zookeeper }
spec:
  namespaceSelector:
    matchLabels: { kubernetes.io/metadata.name: zookeeper }
  source: { managedCA: {} }
---
apiVersion: v1
kind: ConfigMap
metadata: { name: zookeeper }
data:
  zoo.cfg: |
    tickTime=2000
    initLimit=30
    syncLimit=15
    dataDir=/data
    admin.enableServer=false
    4lw.commands.whitelist=srvr
    # The plain port serves only the readiness probe.
    clientPort=2181
    clientPortAddress=127.0.0.1
    secureClientPort=2281
    serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory
    client.certReload=true
    ssl.keyStore.location=/var/run/podtls/keystore.p12
    ssl.keyStore.password=changeit
    ssl.trustStore.location=/var/run/podtls/truststore.p12
    ssl.trustStore.password=changeit
    quorumListenOnAllIPs=true
    sslQuorum=true
    sslQuorumReloadCertFiles=true
    ssl.quorum.keyStore.location=/var/run/podtls/keystore.p12
    ssl.quorum.keyStore.password=changeit
    ssl.quorum.trustStore.location=/var/run/podtls/truststore.p12
    ssl.quorum.trustStore.password=changeit
---
apiVersion: v1
kind: Service
metadata: { name: zookeeper }
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app: zookeeper }
  ports: [{ name: client, port: 2281 }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: zookeeper }
spec:
  serviceName: zookeeper
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: zookeeper }
  template:
    metadata:
      labels: { app: zookeeper }
      annotations:
        podtls.io/inject: "true"
        podtls.io/app: zookeeper
        podtls.io/class: zookeeper
        podtls.io/verify-port: "2281,3888" # the preset checks only the election port
    spec:
      securityContext: { runAsUser: 1000, fsGroup: 1000 }
      containers:
        - name: zookeeper
          image: zookeeper:3.9
          command:
            - sh
            - -ec
            - |
              echo $((${POD##*-} + 1)) > /data/myid
              cp /config/zoo.cfg /data/zoo.cfg
              for i in 0 1 2; do echo "server.$((i + 1))=zookeeper-$i.zookeeper.$NAMESPACE.svc:2888:3888"; done >> /data/zoo.cfg
              exec zkServer.sh start-foreground /data/zoo.cfg
          env:
            - { name: POD, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
            - { name: NAMESPACE, valueFrom: { fieldRef: { fieldPath: metadata.namespace } } }
          readinessProbe:
            exec: { command: [sh, -c, "echo srvr | nc -w 5 127.0.0.1 2181 | grep Mode"] }
            periodSeconds: 5
            timeoutSeconds: 10
          volumeMounts:
            - { name: config, mountPath: /config }
            - { name: data, mountPath: /data }
      volumes: [{ name: config, configMap: { name: zookeeper } }]
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 1Gi } }
