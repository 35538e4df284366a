retry() {
  local deadline=$((SECONDS + 180))
  until "$@" >/dev/null 2>&1; do
    [ $SECONDS -lt $deadline ] || { echo "timed out: $* (logs are in $CLUSTER_DIR/log)" >&2; return 1; }
    sleep 0.5
  done
}
