# Two replicas, each with principals for its own name and for the Services that they share.
# Apply it in a namespace with the labels podtls.io/injection=enabled and example.com/kerberos=true.
# The container only waits. Its files are /var/run/podtls/keytab and krb5.conf.
apiVersion: v1
kind: Service
metadata:
  name: bootstrap
spec:
  selector: { app: broker }
  ports: [{ port: 9092 }]
---
apiVersion: v1
kind: Service
metadata:
  name: brokers
spec:
  clusterIP: None
  selector: { app: broker }
  ports: [{ port: 9092 }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: broker
spec:
  serviceName: brokers
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: broker }
  template:
    metadata:
      labels: { app: broker }
      annotations:
        podtls.io/inject: "true"
        podtls.io/class: kerberos
        podtls.io/kerberos-services: kafka
        podtls.io/names: pod, services, service=bootstrap, external
    spec:
      terminationGracePeriodSeconds: 1
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: app
          # Put your own image here. To try kinit and klist, it needs MIT Kerberos's client programs.
          image: busybox:1.37
          command: [sleep, "86400"]
          env:
            - { name: KRB5_CONFIG, value: /var/run/podtls/krb5.conf }
            - { name: KRB5_KTNAME, value: /var/run/podtls/keytab }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
