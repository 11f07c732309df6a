# promtool test rules configs/alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a long refresh and a standby alert nobody
    interval: 1m
    input_series:
      - {series: 'up{job="replicatord", instance="owner"}', values: 1x180}
      - {series: 'replicatord_state{instance="owner", state="streaming"}', values: 1x180}
      - {series: 'replicatord_state{instance="owner", state="waiting"}', values: 0x180}
      - {series: 'replicatord_state{instance="owner", state="halted"}', values: 0x180}
      - {series: 'replicatord_lag_seconds{instance="owner"}', values: 1x180}
      - {series: 'replicatord_space_state{instance="owner", space="users", state="refreshing"}', values: 1x180}
      - {series: 'replicatord_space_state{instance="owner", space="users", state="stale"}', values: 0x180}
      - {series: 'replicatord_scans_total{instance="owner", space="users"}', values: 1 2x179}
      - {series: 'replicatord_state{instance="spare", state="standby"}', values: 1x180}
      - {series: 'replicatord_state{instance="spare", state="streaming"}', values: 0x180}
      - {series: 'replicatord_lag_seconds{instance="spare"}', values: 0+60x180}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS[3h])', eval_time: 3h, exp_samples: []}

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - {series: 'up{job="replicatord", instance="dead"}', values: 0x70}
      - {series: 'replicatord_state{instance="halted", state="halted"}', values: 1x70}
      - {series: 'replicatord_state{instance="cut-off", state="waiting"}', values: 1x70}
      - {series: 'replicatord_state{instance="slow", state="streaming"}', values: 1x70}
      - {series: 'replicatord_lag_seconds{instance="slow"}', values: 90x70}
      - {series: 'replicatord_space_state{instance="stale", space="users", state="stale"}', values: 1x70}
      - {series: 'replicatord_space_state{instance="new", space="users", state="loading"}', values: 1x70}
      - {series: 'replicatord_scans_total{instance="busy", space="users"}', values: 0+1x70}
      - {series: 'replicatord_errors_total{instance="flaky"}', values: 0+1x70}
    promql_expr_test:
      - expr: count by (alertname, instance, severity) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="ReplicatordDown", instance="dead", severity="page"}', value: 1}
          - {labels: '{alertname="ReplicatordHalted", instance="halted", severity="page"}', value: 1}
          - {labels: '{alertname="ReplicatordNotStreaming", instance="cut-off", severity="page"}', value: 1}
          - {labels: '{alertname="ReplicatordLagging", instance="slow", severity="page"}', value: 1}
          - {labels: '{alertname="ReplicatordSpaceStale", instance="stale", severity="page"}', value: 1}
          - {labels: '{alertname="ReplicatordSpaceLoading", instance="new", severity="warning"}', value: 1}
          - {labels: '{alertname="ReplicatordScanningOften", instance="busy", severity="warning"}', value: 1}
          - {labels: '{alertname="ReplicatordErrors", instance="flaky", severity="warning"}', value: 1}

  - name: a repair and an overdue verification raise warnings, and old repairs do not
    interval: 1m
    input_series:
      - {series: 'replicatord_repairs_total{space="repaired"}', values: 5x1470 6x30}
      - {series: 'replicatord_repairs_total{space="equal"}', values: 5x1500}
      - {series: 'replicatord_verify_due_timestamp_seconds{space="overdue"}', values: 60x1500}
      - {series: 'replicatord_verify_due_timestamp_seconds{space="equal"}', values: 80000x1500}
    promql_expr_test:
      - expr: count by (alertname, space, severity) (ALERTS{alertstate="firing"})
        eval_time: 25h
        exp_samples:
          - {labels: '{alertname="ReplicatordTuplesRepaired", space="repaired", severity="warning"}', value: 1}
          - {labels: '{alertname="ReplicatordVerificationOverdue", space="overdue", severity="warning"}', value: 1}
