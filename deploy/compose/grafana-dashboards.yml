apiVersion: 1
providers:
  - name: covary
    type: file
    options: {path: /dashboards}
