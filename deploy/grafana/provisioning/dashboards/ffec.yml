apiVersion: 1
providers:
  - name: ffec
    type: file
    options:
      path: /etc/grafana/dashboards
