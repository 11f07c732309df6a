# Prometheus alert rules, for a scrape job named `replicatord`. Severity `page`
# means that applications may be reading old or incomplete data. A space that is
# `refreshing` is complete, and pages nobody.
groups:
  - name: replicatord
    rules:
      - alert: ReplicatordDown
        expr: up{job="replicatord"} == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} is unresponsive; see its log."

      - alert: ReplicatordHalted
        expr: replicatord_state{state="halted"} == 1
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} has halted; `replicatord status` says why."

      - alert: ReplicatordNotStreaming
        expr: sum without (state) (replicatord_state{state=~"starting|waiting"}) > 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} is waiting for MySQL or Tarantool; `replicatord status` says why."

      - alert: ReplicatordSpaceStale
        expr: replicatord_space_state{state="stale"} == 1
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "Space {{ $labels.space }} no longer equals its source; `replicatord status` says what to do."

      - alert: ReplicatordLagging
        expr: replicatord_lag_seconds > 60 and ignoring (state) replicatord_state{state="streaming"} == 1
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} is {{ $value | humanizeDuration }} behind its source."

      - alert: ReplicatordSpaceLoading
        expr: replicatord_space_state{state="loading"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Space {{ $labels.space }} has been incomplete for an hour; `replicatord status` shows its progress."

      - alert: ReplicatordScanningOften
        expr: increase(replicatord_scans_total[1h]) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Space {{ $labels.space }} is rescanned repeatedly, which loads the source; the log names the cause."

      - alert: ReplicatordTuplesRepaired
        expr: increase(replicatord_repairs_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Space {{ $labels.space }} differed from its source, and was repaired; the log names the keys. Find the writer that bypasses the binlog."

      - alert: ReplicatordVerificationOverdue
        expr: time() - replicatord_verify_due_timestamp_seconds > 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The verification of space {{ $labels.space }} has not ended a day after it was due; `replicatord status` shows its progress."

      - alert: ReplicatordReloadRejected
        expr: replicatord_reload_rejected == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has rejected its configuration file, and may not start with it; `replicatord status` says why."

      - alert: ReplicatordErrors
        expr: increase(replicatord_errors_total[10m]) > 5
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has recurring errors; see its log."
