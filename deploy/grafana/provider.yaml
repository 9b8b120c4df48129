apiVersion: 1
providers:
  - name: goalpost
    type: file
    options:
      path: /etc/grafana/dashboards
