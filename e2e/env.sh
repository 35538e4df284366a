# Sourced by every script of the harness: where its programs and state are.
E2E_ROOT=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
DEFAULT_KUBERNETES=1.34

export E2E_CACHE=${E2E_CACHE:-/var/tmp/podtls-e2e-cache}
# The default differs by checkout, so that two of them never share a cluster by accident.
CLUSTER_DIR=$(realpath -m "${CLUSTER_DIR:-/var/tmp/podtls-e2e-$(cksum <<<"$E2E_ROOT" | cut -d' ' -f1)}")
export CLUSTER_DIR

KUBERNETES=${E2E_KUBERNETES:-$DEFAULT_KUBERNETES}
KUBERNETES=${KUBERNETES#v}
KUBERNETES_TOOLS=${CLUSTER_TOOLS:-/var/tmp/k8s-tools}
[ "$KUBERNETES" = $DEFAULT_KUBERNETES ] || KUBERNETES_TOOLS+=-$KUBERNETES

# The Kubernetes tools come first, so that kubectl matches the server they were installed with.
PATH=$KUBERNETES_TOOLS/bin:$PATH:/usr/sbin:/sbin:$E2E_CACHE/tools/actionlint/bin
