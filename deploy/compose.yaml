# `./x compose` writes the secrets to deploy/.env and brings this up. Only loopback ports are published.
name: goalpost

x-goalpost: &goalpost
  image: goalpost:local
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  restart: unless-stopped
  stop_grace_period: 60s
  depends_on:
    migrate: { condition: service_completed_successfully }
    nats: { condition: service_started }

x-environment: &environment
  GOALPOST_DATABASE_URL: postgres://goalpost:${POSTGRES_PASSWORD:?run ./x compose}@postgres/goalpost?sslmode=disable
  GOALPOST_NATS_URL: nats://goalpost:${NATS_PASSWORD:?run ./x compose}@nats:4222
  OTEL_EXPORTER_OTLP_ENDPOINT: ${OTEL_EXPORTER_OTLP_ENDPOINT:-}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    command: [-c, shared_buffers=256MB, -c, max_wal_size=4GB, -c, jit=off]
    environment:
      POSTGRES_USER: goalpost
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run ./x compose}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, goalpost]
      interval: 2s
      retries: 60

  nats:
    image: nats:2.10
    restart: unless-stopped
    command: [--config, /nats.conf]
    environment:
      PASSWORD: ${NATS_PASSWORD:?run ./x compose}
    volumes: [./nats.conf:/nats.conf:ro]

  migrate:
    <<: *goalpost
    build: { context: .., dockerfile: deploy/Containerfile }
    pull_policy: build
    command: [migrate]
    environment: *environment
    restart: "no"
    depends_on:
      postgres: { condition: service_healthy }

  gateway:
    <<: *goalpost
    command: [serve, gateway]
    environment:
      <<: *environment
      GOALPOST_ADMIN_TOKEN: ${GOALPOST_ADMIN_TOKEN:?run ./x compose}
    ports: ["127.0.0.1:7420:7420"]

  driver:
    <<: *goalpost
    command: [serve, driver]
    environment: *environment

  verifier:
    <<: *goalpost
    command: [serve, verifier]
    environment:
      <<: *environment
      GOALPOST_VERIFIER_DRAIN: 45s
      GOALPOST_VERIFIER_URL: ${GOALPOST_VERIFIER_URL:-}
      GOALPOST_VERIFIER_MODEL: ${GOALPOST_VERIFIER_MODEL:-}
      GOALPOST_VERIFIER_API_KEY: ${GOALPOST_VERIFIER_API_KEY:-}

  prometheus:
    image: prom/prometheus:v2.53.0
    restart: unless-stopped
    volumes: [./prometheus:/etc/prometheus:ro, prometheus:/prometheus]

  grafana:
    image: grafana/grafana:11.3.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run ./x compose}
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/goalpost.yaml:ro
      - ./grafana/provider.yaml:/etc/grafana/provisioning/dashboards/goalpost.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/goalpost.json:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  postgres:
  prometheus:
