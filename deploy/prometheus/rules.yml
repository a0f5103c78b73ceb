# These watch firstfault itself, whose silence would look like health. Failed ranks go from the
# aggregator straight to Alertmanager. The scrape job must be named "firstfault".
groups:
  - name: firstfault
    rules:
      - alert: FirstfaultDown
        expr: absent(up{job="firstfault"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No aggregator answers, so GPU failures alert no one until one does.

      - alert: FirstfaultCannotCommit
        expr: firstfault_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write to its database."

      - alert: FirstfaultDeliveryStuck
        expr: max by (destination) (firstfault_alerts_pending) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} alerts wait for {{ $labels.destination }}."

      - alert: FirstfaultAlertsDropped
        expr: sum by (destination) (increase(firstfault_alerts_dropped_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.destination }} refused alerts for good."

      # Every aggregator counts all agents, so the counts must not be added up.
      - alert: FirstfaultAgentsSilent
        expr: max(firstfault_agents{state="silent"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} agents stopped reporting. `firstfault hosts` names them."

      - alert: FirstfaultOutOfConnections
        expr: increase(firstfault_connections_turned_away_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} turns agents away. Raise its limit on open files."
