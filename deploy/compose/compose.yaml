# A server for the users of this machine, with Prometheus and Grafana. See docs/deploy.md.
name: eddy

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

services:
  eddy:
    <<: *confined
    image: localhost/eddy:0.1.0
    pull_policy: never
    platform: linux/amd64
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
      target: cpu
    environment:
      # It asks for no credentials, so its port is published on loopback alone. compose.shared.yaml changes both.
      EDDY_ALLOW_INSECURE_REMOTE: "true"
      EDDY_METRICS_LISTEN: 0.0.0.0:50153
      EDDY_ALLOW_REMOTE_MONITORING: "true"
      EDDY_SHUTDOWN_GRACE: 10s
    ports: ["127.0.0.1:50151:50151"]
    volumes: ["state:/var/lib/eddy"]
    # The server keeps its tenants to two thirds of this.
    mem_limit: ${EDDY_CONTAINER_MEMORY:-8g}
    # Time for the calls under way, and then for each job's last checkpoint.
    stop_grace_period: 2m

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - metrics:/prometheus

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    depends_on: [prometheus]
    environment:
      # Anyone on this machine may look, and there is no account to log in to.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/eddy.json
    ports: ["127.0.0.1:3000:3000"]
    tmpfs: [/tmp]
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/eddy.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/eddy.yaml:ro
      - ./grafana/eddy.json:/etc/grafana/dashboards/eddy.json:ro
      - grafana:/var/lib/grafana

volumes:
  state:
  metrics:
  grafana:
