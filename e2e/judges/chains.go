// Takes pairs of ROOT and LEAF files. Verifies each leaf, and prints its serial, its end and the root's end.
package main

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func read(path string) *x509.Certificate {
	block, _ := pem.Decode(must(os.ReadFile(path)))
	return must(x509.ParseCertificate(block.Bytes))
}

func main() {
	for i := 1; i < len(os.Args); i += 2 {
		root, leaf := read(os.Args[i]), read(os.Args[i+1])
		roots := x509.NewCertPool()
		roots.AddCert(root)
		must(leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: "web.shop.svc"}))
		fmt.Printf("%X %s %s\n", leaf.SerialNumber, leaf.NotAfter.Format(time.RFC3339), root.NotAfter.Format(time.RFC3339))
	}
}
