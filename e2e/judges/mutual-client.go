// Loads its key pair once, as most Go programs do, and then presents it on a new connection every second.
package main

import (
	"crypto/tls"
	"crypto/x509"
	"log"
	"net/http"
	"os"
	"time"
)

func main() {
	pair, err := tls.LoadX509KeyPair("/var/run/podtls/tls.crt", "/var/run/podtls/tls.key")
	if err != nil {
		log.Fatal(err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: x509.NewCertPool()}
	if bundle, _ := os.ReadFile("/var/run/podtls/ca.crt"); !config.RootCAs.AppendCertsFromPEM(bundle) {
		log.Fatal("no roots")
	}
	client := http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
	for range time.Tick(time.Second) {
		if _, err := client.Head(os.Args[1]); err != nil {
			log.Print(err)
		}
	}
}
