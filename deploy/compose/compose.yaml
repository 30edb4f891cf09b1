# From the repository's root: docker compose -f deploy/compose/compose.yaml up --build
# The simulated plant, watched by Prometheus and Grafana. docs/guides/deploy.md says how to log in.
name: covary

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]
  restart: unless-stopped

x-covary: &covary
  <<: *confined
  build: {context: ../.., dockerfile: deploy/Dockerfile}

services:
  secrets:
    <<: *covary
    user: "0"  # the owner of new volumes
    network_mode: none
    restart: "no"
    entrypoint: [sh, /make-secrets.sh]
    volumes:
      - ./make-secrets.sh:/make-secrets.sh:ro
      - server-secrets:/secrets/server
      - feed-secrets:/secrets/feed
      - prometheus-secrets:/secrets/prometheus
      - grafana-secrets:/secrets/grafana

  covary:
    <<: *covary
    depends_on:
      secrets: {condition: service_completed_successfully}
    environment:
      COVARY_TLS_CERT: /secrets/tls.crt
      COVARY_TLS_KEY: /secrets/tls.key
      COVARY_TOKENS_FILE: /secrets/tokens
    ports: ["127.0.0.1:50051:50051", "127.0.0.1:9464:9464"]
    volumes: ["server-secrets:/secrets:ro", "state:/state"]
    stop_grace_period: 30s
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - >-
          import ssl, urllib.request as web;
          tls = web.HTTPSHandler(context=ssl.create_default_context(cafile="/secrets/ca.crt"));
          web.build_opener(web.ProxyHandler({}), tls).open("https://127.0.0.1:9464/readyz")
      interval: 5s
      timeout: 5s
      start_period: 60s

  feed:
    <<: *covary
    build: {context: ../.., dockerfile: deploy/Dockerfile, args: {ALL_COMMANDS: "true"}}  # it simulates the plant
    depends_on:
      covary: {condition: service_healthy}
    # Slow enough for its faults to outlast the waits in the alert rules.
    command: [demo, --feed, --rate=0.5, "--address=covary:50051", --ca-file=/secrets/ca.crt, --token-file=/secrets/token]
    init: true  # to pass SIGTERM on
    volumes: ["feed-secrets:/secrets:ro"]

  # Not published, since it has no login and holds the plant's data.
  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    depends_on:
      secrets: {condition: service_completed_successfully}
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../helm/covary/files/rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus-secrets:/secrets:ro
      - prometheus:/prometheus

  grafana:
    <<: *confined
    image: grafana/grafana:11.6.5
    depends_on:
      secrets: {condition: service_completed_successfully}
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /secrets/password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/covary.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_LOG_MODE: console
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana-datasource.yml:/etc/grafana/provisioning/datasources/covary.yml:ro
      - ./grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/covary.yml:ro
      - ../helm/covary/files/dashboard.json:/dashboards/covary.json:ro
      - grafana-secrets:/secrets:ro
      - grafana:/var/lib/grafana

volumes:
  server-secrets:
  feed-secrets:
  prometheus-secrets:
  grafana-secrets:
  state:
  prometheus:
  grafana:
