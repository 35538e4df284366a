apiVersion: v2
name: podtls
description: TLS certificates for the addresses that clients really dial, kept current inside every pod
type: application
# `npm version` writes these two from package.json.
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.30.0-0"
keywords: [tls, certificates, mtls, pki, sidecar]
