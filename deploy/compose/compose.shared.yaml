# Opens the server to other machines, with TLS and tenants. See docs/deploy.md.
services:
  eddy:
    environment:
      EDDY_ALLOW_INSECURE_REMOTE: "false"
      EDDY_TENANTS: /etc/eddy/tenants.txtpb
      EDDY_TLS_CERT: /etc/eddy/tls.crt
      EDDY_TLS_KEY: /etc/eddy/tls.key
    ports: !override ["50151:50151"]
    volumes:
      # The folder, since a file that is mounted alone would not change when an editor replaces it.
      - type: bind
        source: ./secrets
        target: /etc/eddy
        read_only: true
        bind:
          create_host_path: false
