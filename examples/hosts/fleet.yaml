# A deployment Job that gets one certificate for each machine of a fleet outside the cluster.
# It needs the Helm value hosts.enabled.
# Apply it in a namespace with the labels podtls.io/injection=enabled and example.com/fleet=true.
# The Job only stages the files: put your own scp or Ansible step where it prints. See docs/guides/hosts.md.
apiVersion: podtls.io/v1alpha1
kind: CredentialClass
metadata:
  name: fleet
spec:
  namespaceSelector:
    matchLabels: { example.com/fleet: "true" }
  allow:
    names: [hosts]
    dnsPatterns: ["*.ctlplane.example.com", "*.storage.example.com"]
    ipRanges: [192.0.2.0/24]
  # Nothing renews a copy on a machine, so it must last until the Job's next run.
  lifetime: { default: 30d, max: 30d }
  source:
    managedCA: {}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: fleet
data:
  compute-0: dns=compute-0.ctlplane.example.com, ip=192.0.2.10
  compute-1: |
    dns=compute-1.ctlplane.example.com
    dns=compute-1.storage.example.com
    ip=192.0.2.11
---
apiVersion: batch/v1
kind: Job
metadata:
  name: install-certificates
spec:
  # A refused pod waits for the fix, so without a deadline the Job would never finish.
  activeDeadlineSeconds: 600
  template:
    metadata:
      annotations:
        podtls.io/inject: "true"
        podtls.io/class: fleet
        podtls.io/hosts: fleet
    spec:
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: app
          image: busybox:1.37
          command:
            - sh
            - -ec
            - |
              # Both files of a host come from one set, even if a renewal happens during the copy.
              cp -rL "$(readlink -f /var/run/podtls/..data)" /staging/certs
              cd /staging/certs
              for host in */; do
                echo "install on ${host%/}:" ca.crt "$host"*
              done
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: staging, mountPath: /staging }
      volumes:
        - name: staging
          emptyDir: { medium: Memory }
