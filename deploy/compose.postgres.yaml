# Keeps the sessions in PostgreSQL in place of Redis. Give it after compose.yaml. See docs/kubernetes.md.
x-node: &node
  environment:
    REDIS_URL: ""
    TROUPE_POSTGRES_URL: postgres://troupe:${SERVER_PASSWORD}@postgres:5432/troupe
  depends_on: !override
    postgres: { condition: service_healthy }
    nats: { condition: service_healthy }

services:
  actors-1: *node
  actors-2: *node
  workers: *node

  redis: !reset null

  postgres:
    image: postgres:17-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: troupe
      POSTGRES_PASSWORD: ${SERVER_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, troupe]
      interval: 2s
      start_period: 5m

volumes:
  postgres:
