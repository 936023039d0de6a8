# docker compose up                                      the bundled models
# WXB_MODELS=./models docker compose up                  your own
# WXB_DATA=~/pets docker compose run --rm train          train into ./models
services:
  wxb:
    build: .
    image: wxb
    pull_policy: build
    ports:
      - "127.0.0.1:${WXB_PORT:-8000}:8000"
    environment:
      WXB_MODELS: /models
      WXB_DEFAULT:
      WXB_API_KEY:
      WXB_WORKERS:
      WXB_ACCESS_LOG:
    volumes:
      - type: bind
        source: ${WXB_MODELS:-./models/wxb_models}
        target: /models
        read_only: true
        bind: { create_host_path: false }
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s
    restart: unless-stopped

  train:
    profiles: [train]
    build: .
    image: wxb
    pull_policy: build
    # Root only until it has become the owner of ./models.
    user: "0:0"
    entrypoint: [train-as-owner, /data]
    command: []
    cap_drop: [ALL]
    cap_add: [SETUID, SETGID]
    security_opt: ["no-new-privileges:true"]
    environment:
      # Its only use of the network is to download an encoder's weights, once.
      HF_ENDPOINT:
      HF_HUB_OFFLINE:
    healthcheck: { disable: true }
    volumes:
      - type: bind
        source: ${WXB_DATA:-./data}
        target: /data
        read_only: true
        bind: { create_host_path: false }
      - ./models:/app/models
