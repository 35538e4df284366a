# Run `npm run build` first, or use `npm run image`. Any base with Node at /nodejs/bin/node will do.
ARG BASE=gcr.io/distroless/nodejs24-debian13:nonroot
FROM ${BASE}

LABEL org.opencontainers.image.title="podtls" org.opencontainers.image.licenses="Apache-2.0"

COPY dist/*.cjs dist/THIRD-PARTY-NOTICES.txt LICENSE /app/

# A number, because the kubelet cannot check runAsNonRoot against a name.
USER 65532:65532
ENTRYPOINT ["/nodejs/bin/node"]
