# Alert rules for the /metrics of netconfig-web. They expect the scrape job to be called netconfig.
groups:
  - name: netconfig
    rules:
      - alert: NetconfigEngineDown
        expr: netconfig_engine_up == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "Nothing is emulated on {{ $labels.instance }}: see netconfigd's log"
      - alert: NetconfigUnreachable
        expr: up{job="netconfig"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "The backend or the dashboard on {{ $labels.instance }} is down, or the token has expired"
      - alert: NetconfigLinkDegraded
        expr: netconfig_links{fidelity="degraded"} > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "Degraded links on {{ $labels.instance }}: {{ $value }}. netconfig_link_degraded names them"
