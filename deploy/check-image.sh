#!/usr/bin/env bash
# Builds the image, serves from it, passes tests/curl/ against it, and trains in it. The last
# step downloads dinov2's weights.
#
# It uses Docker if an engine answers, and otherwise buildah, as root. BASE names another base
# image. BASE=debootstrap makes one from Debian's packages, for buildah with no image registry.
set -euo pipefail
cd "$(dirname "$0")/.."

image=localhost/wxb-check
work=$(mktemp -d)
decoy=$(mktemp models/private-XXXXXX --suffix .npz)
port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
trap 'if [ -n "${container:-}" ]; then stop || true; fi; rm -rf "$work" "$decoy"' EXIT

mkdir -p "$work"/data/{ship,horse} "$work/models"
cp models/wxb_models/*.npz "$work/models"

if docker info >/dev/null 2>&1; then
    docker build ${BASE:+--build-arg "BASE=$BASE"} -t $image .
    container=$(docker run -d --read-only --cap-drop ALL -p "127.0.0.1:$port:8000" \
        -v "$work/models:/models:ro" $image serve /models)
    stop() { docker rm -f "$container" >/dev/null; }
    inside() { docker exec "$container" "$@"; }
    train() {
        docker run --rm --user 0:0 -v "$work/data:/data:ro" -v "$work/models:/app/models" \
            --entrypoint train-as-owner $image /data "$@"
    }
else
    export BUILDAH_ISOLATION=chroot
    if [ "${BASE:-}" = debootstrap ]; then
        BASE=localhost/wxb-base
        if ! buildah inspect --type image $BASE >/dev/null 2>&1; then
            debootstrap --variant=minbase --include=python3,python3-venv,ca-certificates \
                bookworm "$work/root" >/dev/null
            rm -rf "$work"/root/var/{cache/apt,lib/apt/lists}/*
            scratch=$(buildah from scratch)
            buildah add --quiet "$scratch" "$work/root" /
            buildah config --env PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$scratch"
            buildah commit --quiet --rm "$scratch" $BASE
        fi
    fi
    # The build trusts what this machine trusts, in case pip goes through a proxy.
    certificates=/etc/ssl/certs/ca-certificates.crt
    printf '[global]\ncert = %s\n' $certificates >"$work/pip.conf"
    buildah build --quiet --format docker ${BASE:+--build-arg "BASE=$BASE"} -t $image \
        -v $certificates:$certificates:ro -v "$work/pip.conf:/etc/pip.conf:ro" .
    container=$(buildah from $image)
    # buildah has no read-only root. The image's user can write only in these places anyway.
    mkdir "$work/empty"
    run=(buildah run -e WXB_HOST=127.0.0.1 -e "WXB_PORT=$port" --mount "type=tmpfs,target=/dev/shm"
        -v "$work/empty:/tmp:ro" -v "$work/empty:/var/tmp:ro" -v "$work/models:/models:ro"
        "$container" --)
    inside() { "${run[@]}" "$@"; }
    "${run[@]}" wxb serve /models 2>"$work/serve.log" &
    server=$!
    stop() {
        kill "$server"
        wait "$server"
        buildah rm "$container" >/dev/null
        buildah rmi $image >/dev/null
    }
    train() {
        buildah run --user 0:0 -v "$work/data:/data:ro" -v "$work/models:/app/models" \
            -v "$certificates:$certificates:ro" -e "REQUESTS_CA_BUNDLE=$certificates" \
            "$container" -- train-as-owner /data "$@"
    }
fi

curl -fs --retry 30 --retry-delay 1 --retry-all-errors -o /dev/null "http://127.0.0.1:$port/readyz" ||
    { echo "The service did not start."; cat "$work/serve.log"; exit 1; }
tests/curl/run.sh "http://127.0.0.1:$port"
inside healthcheck
test "$(inside id -u)" != 0
test -z "$(inside find /opt /app -name 'private-*.npz')"

for class in ship horse; do cp "service/wxb_service/static/examples/$class.png" "$work/data/$class"; done
if [ "$(id -u)" = 0 ]; then chown -R 4321:4321 "$work/data" "$work/models"; fi
train
test "$(stat -c '%u %a' "$work/models/data-softmax.npz")" = "$(stat -c %u "$work/models") 644"
train --features dinov2
curl -fs --retry 30 --retry-delay 1 --retry-all-errors -o /dev/null \
    "http://127.0.0.1:$port/models/data-softmax-dinov2"
sleep 2  # Every worker has followed by then.
tests/curl/run.sh "http://127.0.0.1:$port" data-softmax-dinov2
inside wxb inspect cifar10-softmax >/dev/null
echo "The image passed. wxb and its libraries take $(inside du -sh /opt/wxb | cut -f1) of it."
