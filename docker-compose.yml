# Kafka, Redis, workers and the API on one machine. See docs/docker.md.
name: stream-recs

x-settings: &settings
  STREAM_RECS_KAFKA: kafka:19092
  STREAM_RECS_REDIS_URL: ${STREAM_RECS_REDIS_URL:-redis://redis:6379/0}
  STREAM_RECS_SHARDS: ${STREAM_RECS_SHARDS:-}
  STREAM_RECS_HOST: 0.0.0.0 # within the container; `ports` decides what the machine exposes
  STREAM_RECS_MAPPING: ${STREAM_RECS_MAPPING:-} # a file must also be mounted, under `x-stream-recs`
  STREAM_RECS_KIND_ALIASES: ${STREAM_RECS_KIND_ALIASES:-}

x-stream-recs: &stream-recs
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  read_only: true
  tmpfs: [/tmp] # for a large file in `publish`, and to compile Protobuf schemas
  depends_on:
    kafka: { condition: service_healthy }
    redis: { condition: service_healthy }
    redis-cluster: { condition: service_healthy, required: false }

x-patience: &patience
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 2m

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:29093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: STACK://0.0.0.0:19092,HOST://0.0.0.0:9092,CONTROLLER://0.0.0.0:29093
      KAFKA_ADVERTISED_LISTENERS: STACK://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: STACK:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false" # it would make them with one partition, which one worker takes
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      <<: *patience
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]

  redis:
    image: redis:7.4-alpine
    restart: unless-stopped
    read_only: true
    command:
      [redis-server, --appendonly, "yes", --appendfsync, everysec, --aof-load-truncated, "no", --maxmemory-policy, noeviction]
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      <<: *patience
      test: [CMD, redis-cli, -e, -p, "6379", ping]

  # Three primaries. They share a container, so that they find each other again whatever address it gets.
  redis-cluster:
    image: redis:7.4-alpine
    profiles: [cluster]
    restart: unless-stopped
    read_only: true
    user: redis
    command:
      - sh
      - -c
      - |
        trap 'kill $$nodes; wait' TERM
        for port in 7001 7002 7003; do
          mkdir -p $$port
          redis-server --bind 0.0.0.0 --port $$port --dir $$port \
            --appendonly yes --appendfsync everysec --aof-load-truncated no --maxmemory-policy noeviction \
            --cluster-enabled yes --cluster-preferred-endpoint-type hostname --cluster-announce-hostname redis-cluster &
          nodes="$$nodes $$!"
          until redis-cli -e -p $$port ping; do kill -0 $$! || exit 1; sleep 1; done
        done
        redis-cli -p 7001 cluster info | grep -q cluster_known_nodes:3 ||
          redis-cli --cluster create 127.0.0.1:7001 127.0.0.1:7002 127.0.0.1:7003 --cluster-yes
        wait
    ports: ["127.0.0.1:7001:7001", "127.0.0.1:7002:7002", "127.0.0.1:7003:7003"]
    volumes: ["redis-cluster:/data"]
    healthcheck:
      <<: *patience
      test: [CMD, sh, -c, "for port in 7001 7002 7003; do redis-cli -p $$port cluster info | grep -q state:ok || exit 1; done"]

  worker:
    <<: *stream-recs
    command: [stream-recs, worker, --metrics-port, "9100"]
    environment: *settings
    stop_grace_period: 30s
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:9100/readyz')"]

  api:
    <<: *stream-recs
    command: [stream-recs, serve, --port, "8000"]
    environment:
      <<: *settings
      STREAM_RECS_API_KEY: ${STREAM_RECS_API_KEY:?put a secret in .env, as docs/docker.md shows}
      STREAM_RECS_READ_KEY: ${STREAM_RECS_READ_KEY:-}
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/readyz')"]

  sample:
    <<: *stream-recs
    profiles: [sample]
    restart: "no"
    command: [sh, -c, "python -m stream_recs.shop | stream-recs publish -"]
    environment: *settings

volumes:
  kafka:
  redis:
  redis-cluster:
