# A Go server that reads its certificate and its client CAs at each handshake, and so needs no reload.
# It admits only clients of its own namespace. Apply it in a namespace with the label podtls.io/injection=enabled.
apiVersion: v1
kind: ConfigMap
metadata: { name: go }
data:
  main.go: |
    package main

    import (
        "crypto/tls"
        "crypto/x509"
        "fmt"
        "log"
        "net/http"
        "os"
        "strings"
    )

    // Every opted-in namespace can get a certificate of the class. Its common name is NAMESPACE/SERVICEACCOUNT.
    func checkClient(state tls.ConnectionState) error {
        name := state.PeerCertificates[0].Subject.CommonName
        if !strings.HasPrefix(name, os.Getenv("NAMESPACE")+"/") {
            return fmt.Errorf("%q is of another namespace", name)
        }
        return nil
    }

    // Key and certificate come from one read of one file, so that they match during a renewal too.
    func currentConfig(*tls.ClientHelloInfo) (*tls.Config, error) {
        combined, err := os.ReadFile("/var/run/podtls/tls-combined.pem")
        if err != nil {
            return nil, err
        }
        pair, err := tls.X509KeyPair(combined, combined)
        if err != nil {
            return nil, err
        }
        bundle, err := os.ReadFile("/var/run/podtls/ca.crt")
        if err != nil {
            return nil, err
        }
        roots := x509.NewCertPool()
        roots.AppendCertsFromPEM(bundle)
        return &tls.Config{
            Certificates:     []tls.Certificate{pair},
            ClientCAs:        roots,
            ClientAuth:       tls.RequireAndVerifyClientCert,
            VerifyConnection: checkClient,
        }, nil
    }

    func main() {
        listener, err := tls.Listen("tcp", ":8443", &tls.Config{GetConfigForClient: currentConfig})
        if err != nil {
            log.Fatal(err)
        }
        log.Fatal(http.Serve(listener, http.HandlerFunc(func(answer http.ResponseWriter, request *http.Request) {
            fmt.Fprintln(answer, "hello,", request.TLS.PeerCertificates[0].Subject.CommonName)
        })))
    }
---
apiVersion: v1
kind: Service
metadata: { name: go }
spec:
  selector: { app: go }
  ports: [{ name: https, port: 8443 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: go }
spec:
  selector:
    matchLabels: { app: go }
  template:
    metadata:
      labels: { app: go }
      annotations:
        podtls.io/inject: "true"
        podtls.io/app: go
    spec:
      securityContext: { runAsUser: 1000 }
      containers:
        - name: go
          image: golang:1
          command: [go, run, /app/main.go]
          env:
            - { name: GOCACHE, value: /tmp/cache }
            - { name: NAMESPACE, valueFrom: { fieldRef: { fieldPath: metadata.namespace } } }
          ports: [{ name: https, containerPort: 8443 }]
          readinessProbe: { tcpSocket: { port: https }, periodSeconds: 2 }
          volumeMounts: [{ name: app, mountPath: /app }]
      volumes: [{ name: app, configMap: { name: go } }]
