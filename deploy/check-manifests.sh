#!/usr/bin/env bash
# Validates the Compose file, and has a throwaway Kubernetes API server on loopback validate the
# manifests under the "restricted" pod security level. No container runs.
#
# Needs docker-compose, etcd, kube-apiserver, kubectl and openssl on PATH.
set -euo pipefail
cd "$(dirname "$0")/.."

docker-compose --profile train config --quiet

work=$(mktemp -d)
servers=()
trap 'kill -9 "${servers[@]}"; wait 2>/dev/null; rm -rf "$work"' EXIT
read -r etcd peer api < <(python3 -c 'import socket
print(*[s.getsockname()[1] for s in [socket.create_server(("127.0.0.1", 0)) for _ in range(3)]])')

token=$(openssl rand -hex 16)
echo "$token,admin,admin,system:masters" >"$work/tokens"
openssl genrsa -out "$work/key" 2048 2>/dev/null
etcd --data-dir "$work/etcd" --listen-peer-urls "http://127.0.0.1:$peer" \
    --listen-client-urls "http://127.0.0.1:$etcd" --advertise-client-urls "http://127.0.0.1:$etcd" \
    >"$work/etcd.log" 2>&1 &
servers+=($!)
kube-apiserver --etcd-servers "http://127.0.0.1:$etcd" --cert-dir "$work" \
    --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port "$api" \
    --endpoint-reconciler-type none --service-cluster-ip-range 10.0.0.0/24 \
    --token-auth-file "$work/tokens" --service-account-issuer wxb-check \
    --service-account-key-file "$work/key" --service-account-signing-key-file "$work/key" \
    >"$work/api.log" 2>&1 &
servers+=($!)

kube() {
    kubectl --kubeconfig /dev/null --cache-dir "$work/cache" --server "https://127.0.0.1:$api" \
        --token "$token" --certificate-authority "$work/apiserver.crt" "$@"
}
for _ in $(seq 60); do
    if kube get --raw /readyz >/dev/null 2>&1; then break; fi
    sleep 1
done
kube create namespace check
kube label namespace check pod-security.kubernetes.io/warn=restricted
for folder in deploy/base deploy/own-models deploy/models-on-a-volume; do
    kube apply --namespace check --kustomize $folder --dry-run=server --warnings-as-errors
    # The server does not check that a port named by a probe or a Service exists.
    rendered=$(kubectl kustomize $folder)
    declared=$(grep -A1 containerPort <<<"$rendered")
    sed -nE 's/.*(port|targetPort): ([a-z]+)$/\2/p' <<<"$rendered" | while read -r name; do
        grep -q "name: $name$" <<<"$declared" || { echo "No port is named $name."; exit 1; }
    done
done
echo "Compose and the manifests are valid."
