# A replica set whose members know each other by certificate. The preset runs rotateCertificates after each change.
# MongoDB takes every certificate with the members' O and OU for a member, with all rights. The class puts the namespace
# into the OU, so run nothing else in this one, and keep clients in others. A client has no rights until you make a user of its name.
# Apply it in a namespace with the label podtls.io/injection=enabled.
# Then run rs.initiate() once in mongodb-0, with the members mongodb-N.mongodb.NAMESPACE.svc.
apiVersion: podtls.io/v1alpha1
kind: CredentialClass
metadata: { name: mongodb }
spec:
  namespaceSelector: {}
  subject:
    organizations: [mongodb]
    organizationalUnits: ["{namespace}"]
  source: { managedCA: {} }
---
apiVersion: v1
kind: Service
metadata: { name: mongodb }
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app: mongodb }
  ports: [{ name: mongodb, port: 27017 }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: mongodb }
spec:
  serviceName: mongodb
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: mongodb }
  template:
    metadata:
      labels: { app: mongodb }
      annotations:
        podtls.io/inject: "true"
        podtls.io/app: mongodb
        podtls.io/class: mongodb
    spec:
      securityContext: { runAsUser: 999, fsGroup: 999 }
      containers:
        - name: mongodb
          image: mongo:8
          command:
            - mongod
            - --replSet=main
            - --bind_ip_all
            - --wiredTigerCacheSizeGB=0.25
            - --clusterAuthMode=x509
            - --tlsMode=requireTLS
            - --tlsCertificateKeyFile=/var/run/podtls/tls-combined.pem
            - --tlsCAFile=/var/run/podtls/ca.crt
          ports: [{ name: mongodb, containerPort: 27017 }]
          readinessProbe: { tcpSocket: { port: mongodb }, periodSeconds: 2 }
          volumeMounts: [{ name: data, mountPath: /data/db }]
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 1Gi } }
