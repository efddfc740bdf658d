# fairwatch's four roles, with Kafka, PostgreSQL, Prometheus, Alertmanager and Grafana.
#
#   export FAIRWATCH_RPC=https://…  POSTGRES_PASSWORD=…
#   export CASINO_DIR=/path/that/fairwatch/init/wrote
#   docker compose -f deploy/compose.yaml up --build --detach
#
# Every port is published on loopback alone: 8780 is the dashboard, 3000 Grafana, 9090 Prometheus
# and 9093 Alertmanager. To publish the dashboard, put a proxy with TLS before it.
#
# The FAIRWATCH_* variables named below are passed on from the shell or from deploy/.env. Put any
# other setting in the casino's fairwatch.toml. Alertmanager notifies nobody until you put your
# receivers in config/alertmanager.yaml. There are two verifiers; `--scale verifier=4` makes four.
# Kafka is a single broker with no authentication, reachable only inside the stack.

name: fairwatch

x-service: &service
  restart: unless-stopped
  logging:
    driver: local

x-environment: &environment
  FAIRWATCH_CONFIG: /etc/fairwatch/fairwatch.toml
  FAIRWATCH_PROGRAM: ${FAIRWATCH_PROGRAM:-}
  FAIRWATCH_PUBLIC_URL: ${FAIRWATCH_PUBLIC_URL:-http://127.0.0.1:8780}
  FAIRWATCH_KAFKA: kafka:9092
  FAIRWATCH_DB: postgresql://fairwatch@postgres:5432/fairwatch
  # Apart from the URL, so that it needs no escaping.
  PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
  FAIRWATCH_LISTEN: 0.0.0.0:8780
  FAIRWATCH_METRICS_LISTEN: 0.0.0.0:8781

x-rpc: &rpc
  FAIRWATCH_RPC: ${FAIRWATCH_RPC:?give the URL of a Solana RPC endpoint}
  FAIRWATCH_RPC_RATE: ${FAIRWATCH_RPC_RATE:-}

x-role: &role
  <<: *service
  build: ..
  environment: *environment
  volumes:
    - type: bind
      source: ${CASINO_DIR:-../config}
      target: /etc/fairwatch
      read_only: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # fairwatch drains for up to 15 seconds.
  stop_grace_period: 30s
  depends_on:
    kafka: {condition: service_healthy}
    postgres: {condition: service_healthy}

services:
  subscriber:
    <<: *role
    command: [run, --role, subscriber]
    environment:
      <<: [*environment, *rpc]
      FAIRWATCH_WS: ${FAIRWATCH_WS:-}
      FAIRWATCH_FROM_SLOT: ${FAIRWATCH_FROM_SLOT:-}

  verifier:
    <<: *role
    command: [run, --role, verifier]
    deploy:
      replicas: 2

  monitor:
    <<: *role
    command: [run, --role, monitor]
    environment:
      <<: [*environment, *rpc]
      FAIRWATCH_WEBHOOK: ${FAIRWATCH_WEBHOOK:-}
      FAIRWATCH_ALERTS__SIGNING_KEY: ${FAIRWATCH_ALERTS__SIGNING_KEY:-}
      FAIRWATCH_ALERTS__NOTIFY: ${FAIRWATCH_ALERTS__NOTIFY:-}
      FAIRWATCH_ALERTS__HEARTBEAT_URL: ${FAIRWATCH_ALERTS__HEARTBEAT_URL:-}

  web:
    <<: *role
    command: [run, --role, web]
    ports: ["127.0.0.1:8780:8780"]

  kafka:
    <<: *service
    image: apache/kafka:4.1.1
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      # With no replica to fall back on, an acknowledged message must be on the disk.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "kafka:9092"]
      interval: 30s
      timeout: 20s
      start_period: 60s

  postgres:
    <<: *service
    image: postgres:15-bookworm
    environment:
      POSTGRES_USER: fairwatch
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the image's first start runs a temporary server on the socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, fairwatch]
      interval: 5s
      start_period: 30s

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    volumes:
      - ./compose/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../config/prometheus-rules.yaml:/etc/prometheus/prometheus-rules.yaml:ro
      - ../config/prometheus-acknowledged.yaml:/etc/prometheus/prometheus-acknowledged.yaml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.28.1
    volumes:
      - ../config/alertmanager.yaml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager
    ports: ["127.0.0.1:9093:9093"]

  grafana:
    <<: *service
    image: grafana/grafana:12.1.0
    environment:
      # Read-only and without accounts, so there is no default password to forget.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/dashboards/fairwatch.json
    volumes:
      - ./compose/grafana-datasource.yaml:/etc/grafana/provisioning/datasources/fairwatch.yaml:ro
      - ./compose/grafana-provider.yaml:/etc/grafana/provisioning/dashboards/fairwatch.yaml:ro
      - ../config/grafana-dashboard.json:/etc/dashboards/fairwatch.json:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  kafka:
  postgres:
  prometheus:
  alertmanager:
