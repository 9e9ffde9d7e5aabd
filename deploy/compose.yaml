# A small cluster on one machine, running the discharge example. See docs/kubernetes.md.
name: troupe

x-node: &node
  build: { context: .., dockerfile: deploy/Dockerfile }
  init: true
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  volumes: ["app:/data"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # A node exits as soon as its running effects have ended.
  stop_grace_period: 24h
  environment:
    TROUPE_JWT_SECRET: ${TROUPE_JWT_SECRET:?set it to the output of openssl rand -hex 32}
    REDIS_URL: redis://:${SERVER_PASSWORD:?set it to the output of openssl rand -hex 32}@redis:6379
    NATS_URL: nats://troupe:${SERVER_PASSWORD}@nats:4222
    OPENAI_API_KEY:
    OPENAI_BASE_URL:
    OPENAI_MODEL:
  depends_on:
    redis: { condition: service_healthy }
    nats: { condition: service_healthy }
  healthcheck:
    test: [CMD, node, -e, "fetch('http://127.0.0.1:7700/readyz').then((r) => process.exit(r.ok ? 0 : 1))"]
    interval: 10s
    start_period: 30s

services:
  actors-1:
    <<: *node
    command: [serve, examples/discharge/app.ts, --roles, "api,actors"]
    ports: ["127.0.0.1:7700:7700"]

  actors-2:
    <<: *node
    command: [serve, examples/discharge/app.ts, --roles, "api,actors"]
    ports: ["127.0.0.1:7701:7700"]

  workers:
    <<: *node
    command: [serve, examples/discharge/app.ts, --roles, workers]

  redis:
    image: redis:8-alpine
    restart: unless-stopped
    command: >-
      redis-server --appendonly yes --appendfsync always --maxmemory-policy noeviction --requirepass ${SERVER_PASSWORD}
    environment:
      REDISCLI_AUTH: ${SERVER_PASSWORD}
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 2s
      start_period: 5m

  nats:
    image: nats:2.11-alpine
    restart: unless-stopped
    command: [nats-server, --config, /etc/nats/troupe.conf, --user, troupe, --pass, "${SERVER_PASSWORD}"]
    configs: [{ source: nats, target: /etc/nats/troupe.conf }]
    volumes: ["nats:/data"]
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:8222/healthz"]
      interval: 2s
      start_period: 1m

configs:
  nats:
    content: |
      http: "127.0.0.1:8222"
      jetstream { store_dir: "/data", sync_interval: always }

volumes:
  app:
  redis:
  nats:
