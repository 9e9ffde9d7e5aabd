# Prometheus rules. docs/runbook.md says what to do about each alert.
# The chart fills each pair of empty braces with its namespace. Without the chart, load the file as it is.
groups:
  - name: troupe
    rules:
      - alert: TroupeWritesFailing
        expr: sum(rate(troupe_write_failures_total{}[2m])) > 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: The store is refusing writes, so callers get 503.
      - alert: TroupeShardsUnowned
        expr: (sum(troupe_shards_owned{}) or vector(0)) < max(max_over_time(troupe_shards{}[1h]))
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Some sessions have no node to serve them.
      - alert: TroupeStoreFilling
        expr: max(troupe_store_used_bytes{}) / max(troupe_store_limit_bytes{}) > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The store is {{ $value | humanizePercentage }} full.
      - alert: TroupeCommitsSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(troupe_commit_duration_seconds_bucket{}[5m]))) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: One commit in a hundred takes {{ $value | humanizeDuration }} or more.
      - alert: TroupeModelErrors
        expr: >-
          sum(rate(troupe_model_errors_total{}[5m]))
          / (sum(rate(troupe_model_errors_total{}[5m])) + (sum(rate(troupe_model_call_duration_seconds_count{}[5m])) or vector(0)))
          > 0.1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of model calls fail."
      - alert: TroupeModelSlow
        expr: histogram_quantile(0.95, sum by (le) (rate(troupe_model_call_duration_seconds_bucket{}[10m]))) > 120
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: One model call in twenty takes {{ $value | humanizeDuration }} or more.
      - alert: TroupeRunsWaiting
        expr: max by (for) (troupe_runs_waiting{}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} runs are waiting for a {{ $labels.for }}."
      - alert: TroupeUnknownOutcomes
        expr: max(troupe_unknown_outcomes{}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Nobody knows whether {{ $value }} actions happened.
      - alert: TroupeApprovalOld
        expr: max(troupe_oldest_approval_age_seconds{}) > 86400
        for: 5m
        labels: { severity: info }
        annotations:
          summary: An approval has been waiting for {{ $value | humanizeDuration }}.
      - alert: TroupeOverloaded
        expr: sum(rate(troupe_requests_shed_total{}[2m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Nodes refuse {{ $value | humanize }} requests a second for lack of time or memory.
      - alert: TroupeEffectsBackedUp
        expr: sum(troupe_effect_backlog{}) - sum(troupe_effects_running{}) > 1000
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} effects have no worker."
      - alert: TroupeUncaughtExceptions
        expr: sum(increase(troupe_uncaught_exceptions_total{}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: A tool throws from a callback or an emitter.
