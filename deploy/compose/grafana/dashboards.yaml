apiVersion: 1
providers:
  - name: eddy
    type: file
    options:
      path: /etc/grafana/dashboards
