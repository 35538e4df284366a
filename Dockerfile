# Run `npm run build` first, or use `npm run image`. Any base with Node at /nodejs/bin/node will do.
ARG BASE=gcr.io/distroless/nodejs24-debian13:nonroot
FROM ${BASE}

LABEL org.opencontainers.image.title="podtls" org.opencontainers.image.licenses="Apache-2.0"

# By name, so that a file left in dist/ by an older build cannot ship without being in the SBOM.
COPY dist/issuer.cjs dist/webhook.cjs dist/sidecar.cjs dist/probe.cjs dist/podtls.cjs \
     dist/pkcs11.cjs dist/sbom.cdx.json dist/THIRD-PARTY-NOTICES.txt LICENSE /app/

# A number, because the kubelet cannot check runAsNonRoot against a name.
USER 65532:65532
ENTRYPOINT ["/nodejs/bin/node"]
