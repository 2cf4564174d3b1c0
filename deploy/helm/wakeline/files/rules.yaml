# Prometheus rules. They expect a service's `job` label to be wakeline-SERVICE, and a `namespace` label.
# docs/operations.md says what to do about each alert.
groups:
  - name: wakeline
    rules:
      # What the runtime scales on. Waiting executions alone would read 0 whenever there are just enough replicas.
      - record: wakeline:executions_wanted
        expr: >-
          max by (namespace) (wakeline_work_due{kind="execution"})
          + sum by (namespace) (wakeline_work_held{kind="execution"})

      - alert: WakelineServiceDown
        expr: >-
          max by (namespace, job) (up{job=~"wakeline-.+"}) == 0
          or (
            max by (namespace, job) (max_over_time(up{job=~"wakeline-.+"}[1h]))
            unless max by (namespace, job) (up{job=~"wakeline-.+"})
          )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No replica of {{ $labels.job }} answers."

      - alert: WakelineDatabaseUnreachable
        expr: min by (namespace, job) (wakeline_database_reachable) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A replica of {{ $labels.job }} cannot query PostgreSQL."

      - alert: WakelineBrokerUnreachable
        expr: min by (namespace, job) (wakeline_broker_connected) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A replica of {{ $labels.job }} cannot use RabbitMQ."

      - alert: WakelineOutboxOld
        expr: max by (namespace, job) (wakeline_outbox_age_seconds) > 60
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "An event of {{ $labels.job }} has waited {{ $value | humanizeDuration }} for the broker."

      - alert: WakelineEventsParked
        expr: max by (namespace, job) (wakeline_parked_events) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} has {{ $value }} parked events."

      - alert: WakelinePublicationsStuck
        expr: max by (namespace, job) (wakeline_publication_retrying_age_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A publication has waited {{ $value | humanizeDuration }} for GitHub."

      - alert: WakelineWorkOverdue
        expr: max by (namespace, job, kind) (wakeline_work_overdue_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Work of the kind {{ $labels.kind }} has waited {{ $value | humanizeDuration }} for a replica."

      - alert: WakelineSearchBehind
        expr: max by (namespace, job) (wakeline_search_lag_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The search index of {{ $labels.job }} is {{ $value | humanizeDuration }} behind."

      # It lasts until midnight UTC.
      - alert: WakelineSpendThresholdCrossed
        expr: max by (namespace, job) (wakeline_tenants_over_spend_threshold) > 0
        labels: {severity: warning}
        annotations:
          summary: "Tenants that have reached their daily spend threshold today: {{ $value }}."

      # A caller's own mistakes and limits do not count.
      - alert: WakelineErrorsHigh
        expr: >-
          sum by (namespace, job) (rate(wakeline_calls_total{status=~"INTERNAL|UNAVAILABLE"}[5m]))
          / sum by (namespace, job) (rate(wakeline_calls_total[5m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.job }} fail."

      # Left out: streams, the console, and the publisher's tools, which wait for GitHub.
      - alert: WakelineLatencyHigh
        expr: >-
          histogram_quantile(0.99, sum by (namespace, job, le) (rate(wakeline_call_seconds_bucket{
            method!~".*(WatchSession|SubscribeEvents|ReadContent|RenderContext)|wakeline.publisher.*|mcp.+|(GET|POST) .*"
          }[5m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The slowest 1% of the calls to {{ $labels.job }} take {{ $value | humanizeDuration }} or more."
