global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # Each replica counts for itself, so list every one here, and never a load balancer.
  - job_name: ffec
    static_configs:
      - targets: ["ffec:8787"]
