# For `promtool test rules`.
rule_files: [../../deploy/helm/troupe/files/alerts.yaml]
tests:
  - name: a provider that fails every call, on a node that has had no reply yet
    interval: 1m
    input_series:
      - { series: 'troupe_model_errors_total{reason="outage"}', values: 0+10x30 }
      - { series: 'troupe_runs_waiting{for="model"}', values: 40x30 }
      - { series: 'troupe_runs_waiting{for="budget"}', values: 0x30 }
    alert_rule_test:
      - { eval_time: 3m, alertname: TroupeModelErrors, exp_alerts: [] }
      - eval_time: 10m
        alertname: TroupeModelErrors
        exp_alerts:
          - { exp_labels: { severity: warning }, exp_annotations: { summary: 100% of model calls fail. } }
      - eval_time: 20m
        alertname: TroupeRunsWaiting
        exp_alerts:
          - exp_labels: { severity: warning, for: model }
            exp_annotations: { summary: 40 runs are waiting for a model. }
  - name: a takeover is no alert, and losing every node is
    interval: 1m
    input_series:
      - { series: 'troupe_shards{pod="a"}', values: 64x10 stale }
      - { series: 'troupe_shards_owned{pod="a"}', values: 64 64 32 64x7 stale }
    alert_rule_test:
      - { eval_time: 4m, alertname: TroupeShardsUnowned, exp_alerts: [] }
      - eval_time: 15m
        alertname: TroupeShardsUnowned
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: Some sessions have no node to serve them. }
  - name: a store that fills
    interval: 1m
    input_series:
      - { series: troupe_store_used_bytes, values: 50x10 90x10 }
      - { series: troupe_store_limit_bytes, values: 100x21 }
    alert_rule_test:
      - { eval_time: 10m, alertname: TroupeStoreFilling, exp_alerts: [] }
      - eval_time: 20m
        alertname: TroupeStoreFilling
        exp_alerts:
          - { exp_labels: { severity: warning }, exp_annotations: { summary: The store is 90% full. } }
