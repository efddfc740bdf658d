global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - prometheus-acknowledged.yaml
  - prometheus-rules.yaml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: fairwatch
    # A service's name resolves to every one of its replicas.
    dns_sd_configs:
      - names: [subscriber, verifier, monitor, web]
        type: A
        port: 8781
    relabel_configs:
      - source_labels: [__meta_dns_name]
        target_label: role
