global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: goalpost
    dns_sd_configs:
      - names: [gateway, driver, verifier]
        type: A
        port: 7421
