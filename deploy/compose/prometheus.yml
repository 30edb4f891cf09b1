global:
  scrape_interval: 5s
  evaluation_interval: 5s
rule_files: [/etc/prometheus/rules.yml]
scrape_configs:
  - job_name: covary
    scheme: https
    tls_config: {ca_file: /secrets/ca.crt}
    authorization: {credentials_file: /secrets/token}
    static_configs:
      - targets: ["covary:9464"]
