apiVersion: 1
providers:
  - name: onetake
    type: file
    options: { path: /etc/onetake/dashboards }
