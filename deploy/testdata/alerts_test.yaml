# In each case the instance "bad" fires, and "good" is the nearest thing that must not.
rule_files: [../helm/sediment/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: SedimentDown
    interval: 1m
    input_series:
      - {series: 'up{instance="bad", job="kafka/sediment"}', values: 1 0x10}
      - {series: 'up{instance="good", job="sediment"}', values: 1x10}
      - {series: 'up{instance="other", job="kafka"}', values: 0x10}
    promql_expr_test:
      - expr: &SedimentDown 'count by (instance, severity) (ALERTS{alertname="SedimentDown", alertstate="firing"})'
        eval_time: 7m
        exp_samples:
          - {labels: '{instance="bad", severity="critical"}', value: 1}
      - {expr: *SedimentDown, eval_time: 4m, exp_samples: []}

  - name: SedimentArchivesNothing
    interval: 1m
    input_series:
      - {series: 'sediment_partitions_led{instance="leaves"}', values: 3x20 stale}
      - {series: 'sediment_partitions_led{instance="idle"}', values: 0x40}
    promql_expr_test:
      - expr: &SedimentArchivesNothing 'count by (instance, severity) (ALERTS{alertname="SedimentArchivesNothing", alertstate="firing"})'
        eval_time: 40m
        exp_samples:
          - {labels: '{severity="critical"}', value: 1}
      - {expr: *SedimentArchivesNothing, eval_time: 20m, exp_samples: []}

  # Brokers 4 to 6 have their agents restarted one after another. Those that watch broker 3 take turns.
  - name: SedimentBrokerWithoutAgent
    interval: 1m
    input_series:
      - {series: 'sediment_broker_without_agent{job="sediment", instance="a", broker="3"}', values: 1x6 stale}
      - {series: 'sediment_broker_without_agent{job="sediment", instance="b", broker="3"}', values: _x5 1x15}
      - {series: 'sediment_broker_without_agent{job="sediment", instance="b", broker="4"}', values: 1x5 stale}
      - {series: 'sediment_broker_without_agent{job="sediment", instance="b", broker="5"}', values: _x5 1x5 stale}
      - {series: 'sediment_broker_without_agent{job="sediment", instance="b", broker="6"}', values: _x10 1x5 stale}
    promql_expr_test:
      - expr: &SedimentBrokerWithoutAgent 'count by (broker, severity) (ALERTS{alertname="SedimentBrokerWithoutAgent", alertstate="firing"})'
        eval_time: 12m
        exp_samples:
          - {labels: '{broker="3", severity="critical"}', value: 1}
      - {expr: *SedimentBrokerWithoutAgent, eval_time: 9m, exp_samples: []}

  - name: SedimentRulesDiffer
    interval: 1m
    input_series:
      - {series: 'sediment_agents_with_other_rules{job="bad", instance="a"}', values: 2x70}
      - {series: 'sediment_agents_with_other_rules{job="bad", instance="b"}', values: 1x70}
      - {series: 'sediment_agents_with_other_rules{job="good", instance="a"}', values: 1x45 0x25}
    promql_expr_test:
      - expr: &SedimentRulesDiffer 'count by (job, severity) (ALERTS{alertname="SedimentRulesDiffer", alertstate="firing"})'
        eval_time: 65m
        exp_samples:
          - {labels: '{job="bad", severity="warning"}', value: 1}
      - {expr: *SedimentRulesDiffer, eval_time: 45m, exp_samples: []}

  - name: SedimentLossNear
    interval: 1m
    input_series:
      - {series: 'sediment_margin_seconds{instance="bad"}', values: 3700-60x10}
      - {series: 'sediment_margin_seconds{instance="good"}', values: 7200x5 Inf Inf Inf Inf Inf}
    promql_expr_test:
      - expr: &SedimentLossNear 'count by (instance, severity) (ALERTS{alertname="SedimentLossNear", alertstate="firing"})'
        eval_time: 10m
        exp_samples:
          - {labels: '{instance="bad", severity="critical"}', value: 1}
      - {expr: *SedimentLossNear, eval_time: 5m, exp_samples: []}

  - name: SedimentHeldSpaceLow
    interval: 1m
    input_series:
      - {series: 'sediment_held_bytes{instance="bad"}', values: 0+10x10}
      - {series: 'sediment_held_bytes{instance="good"}', values: 0x10}
      - {series: 'sediment_max_held_bytes{instance="bad"}', values: 100x10}
      - {series: 'sediment_max_held_bytes{instance="good"}', values: 0x10}
    promql_expr_test:
      - expr: &SedimentHeldSpaceLow 'count by (instance, severity) (ALERTS{alertname="SedimentHeldSpaceLow", alertstate="firing"})'
        eval_time: 9m
        exp_samples:
          - {labels: '{instance="bad", severity="critical"}', value: 1}
      - {expr: *SedimentHeldSpaceLow, eval_time: 6m, exp_samples: []}

  - name: SedimentHeldFilesDropped
    interval: 1m
    input_series:
      - {series: 'sediment_held_evictions_total{instance="bad"}', values: 0x9 1x70}
      - {series: 'sediment_held_evictions_total{instance="good"}', values: 5x80}
      - {series: 'sediment_held_evictions_total{instance="restarted"}', values: _x10 2x70}
      - {series: 'process_start_time_seconds{instance="good"}', values: -7200x80}
      - {series: 'process_start_time_seconds{instance="restarted"}', values: _x10 590x70}
    promql_expr_test:
      - expr: &SedimentHeldFilesDropped 'count by (instance, severity) (ALERTS{alertname="SedimentHeldFilesDropped", alertstate="firing"})'
        eval_time: 12m
        exp_samples:
          - {labels: '{instance="bad", severity="critical"}', value: 1}
          - {labels: '{instance="restarted", severity="critical"}', value: 1}
      - {expr: *SedimentHeldFilesDropped, eval_time: 8m, exp_samples: []}
      - {expr: *SedimentHeldFilesDropped, eval_time: 75m, exp_samples: []}

  - name: SedimentGapRecorded
    interval: 1m
    input_series:
      - {series: 'sediment_gaps_total{instance="bad"}', values: 0x9 1x70}
      - {series: 'sediment_gaps_total{instance="good"}', values: 5x80}
      - {series: 'sediment_gaps_total{instance="restarted"}', values: _x10 2x70}
      - {series: 'process_start_time_seconds{instance="good"}', values: -7200x80}
      - {series: 'process_start_time_seconds{instance="restarted"}', values: _x10 590x70}
    promql_expr_test:
      - expr: &SedimentGapRecorded 'count by (instance, severity) (ALERTS{alertname="SedimentGapRecorded", alertstate="firing"})'
        eval_time: 12m
        exp_samples:
          - {labels: '{instance="bad", severity="critical"}', value: 1}
          - {labels: '{instance="restarted", severity="critical"}', value: 1}
      - {expr: *SedimentGapRecorded, eval_time: 8m, exp_samples: []}
      - {expr: *SedimentGapRecorded, eval_time: 75m, exp_samples: []}

  - name: SedimentDamagedSegment
    interval: 1m
    input_series:
      - {series: 'sediment_damaged_segments_total{instance="bad"}', values: 0x9 1x70}
      - {series: 'sediment_damaged_segments_total{instance="good"}', values: 5x80}
      - {series: 'sediment_damaged_segments_total{instance="restarted"}', values: _x10 2x70}
      - {series: 'process_start_time_seconds{instance="good"}', values: -7200x80}
      - {series: 'process_start_time_seconds{instance="restarted"}', values: _x10 590x70}
    promql_expr_test:
      - expr: &SedimentDamagedSegment 'count by (instance, severity) (ALERTS{alertname="SedimentDamagedSegment", alertstate="firing"})'
        eval_time: 12m
        exp_samples:
          - {labels: '{instance="bad", severity="critical"}', value: 1}
          - {labels: '{instance="restarted", severity="critical"}', value: 1}
      - {expr: *SedimentDamagedSegment, eval_time: 8m, exp_samples: []}
      - {expr: *SedimentDamagedSegment, eval_time: 75m, exp_samples: []}

  - name: SedimentDeletionsMissing
    interval: 1m
    input_series:
      - {series: 'sediment_missing_deletions_total{instance="bad"}', values: 0x9 1x70}
      - {series: 'sediment_missing_deletions_total{instance="good"}', values: 5x80}
      - {series: 'sediment_missing_deletions_total{instance="restarted"}', values: _x10 2x70}
      - {series: 'process_start_time_seconds{instance="good"}', values: -7200x80}
      - {series: 'process_start_time_seconds{instance="restarted"}', values: _x10 590x70}
    promql_expr_test:
      - expr: &SedimentDeletionsMissing 'count by (instance, severity) (ALERTS{alertname="SedimentDeletionsMissing", alertstate="firing"})'
        eval_time: 12m
        exp_samples:
          - {labels: '{instance="bad", severity="warning"}', value: 1}
          - {labels: '{instance="restarted", severity="warning"}', value: 1}
      - {expr: *SedimentDeletionsMissing, eval_time: 8m, exp_samples: []}
      - {expr: *SedimentDeletionsMissing, eval_time: 75m, exp_samples: []}

  - name: SedimentTransactionHanging
    interval: 1m
    input_series:
      - {series: 'sediment_partitions_hanging{instance="bad"}', values: 1x20}
      - {series: 'sediment_partitions_hanging{instance="good"}', values: 1x10 0x10}
    promql_expr_test:
      - expr: &SedimentTransactionHanging 'count by (instance, severity) (ALERTS{alertname="SedimentTransactionHanging", alertstate="firing"})'
        eval_time: 17m
        exp_samples:
          - {labels: '{instance="bad", severity="warning"}', value: 1}
      - {expr: *SedimentTransactionHanging, eval_time: 14m, exp_samples: []}

  - name: SedimentBackfillNeeded
    interval: 1m
    input_series:
      - {series: 'sediment_fetchable_offsets{instance="bad"}', values: 500x70}
      - {series: 'sediment_fetchable_offsets{instance="good"}', values: 500x40 0x30}
    promql_expr_test:
      - expr: &SedimentBackfillNeeded 'count by (instance, severity) (ALERTS{alertname="SedimentBackfillNeeded", alertstate="firing"})'
        eval_time: 62m
        exp_samples:
          - {labels: '{instance="bad", severity="warning"}', value: 1}
      - {expr: *SedimentBackfillNeeded, eval_time: 58m, exp_samples: []}

  - name: SedimentObjectsMissing
    interval: 1m
    input_series:
      - {series: 'sediment_missing_objects{instance="bad"}', values: 0x3 2x5}
      - {series: 'sediment_missing_objects{instance="good"}', values: 0x9}
    promql_expr_test:
      - expr: &SedimentObjectsMissing 'count by (instance, severity) (ALERTS{alertname="SedimentObjectsMissing", alertstate="firing"})'
        eval_time: 5m
        exp_samples:
          - {labels: '{instance="bad", severity="critical"}', value: 1}
      - {expr: *SedimentObjectsMissing, eval_time: 2m, exp_samples: []}

  - name: SedimentRepairNeeded
    interval: 1m
    input_series:
      - {series: 'sediment_repairs_needed{instance="bad"}', values: 1x10}
      - {series: 'sediment_repairs_needed{instance="good"}', values: 1x2 0x8}
    promql_expr_test:
      - expr: &SedimentRepairNeeded 'count by (instance, severity) (ALERTS{alertname="SedimentRepairNeeded", alertstate="firing"})'
        eval_time: 7m
        exp_samples:
          - {labels: '{instance="bad", severity="critical"}', value: 1}
      - {expr: *SedimentRepairNeeded, eval_time: 4m, exp_samples: []}

  - name: SedimentUnhealthy
    interval: 1m
    input_series:
      - {series: 'sediment_healthy{instance="bad"}', values: 0x15}
      - {series: 'sediment_healthy{instance="good"}', values: 0x5 1x10}
      - {series: 'sediment_healthy{instance="copy"}', values: 0x15}
      - {series: 'sediment_copy_problems{instance="copy"}', values: 1x15}
    promql_expr_test:
      - expr: &SedimentUnhealthy 'count by (instance, severity) (ALERTS{alertname="SedimentUnhealthy", alertstate="firing"})'
        eval_time: 12m
        exp_samples:
          - {labels: '{instance="bad", severity="warning"}', value: 1}
      - {expr: *SedimentUnhealthy, eval_time: 9m, exp_samples: []}

  - name: SedimentLagging
    interval: 1m
    input_series:
      - {series: 'sediment_lag_seconds{instance="bad"}', values: 10800+60x20}
      - {series: 'sediment_lag_seconds{instance="good"}', values: 3600x20}
    promql_expr_test:
      - expr: &SedimentLagging 'count by (instance, severity) (ALERTS{alertname="SedimentLagging", alertstate="firing"})'
        eval_time: 20m
        exp_samples:
          - {labels: '{instance="bad", severity="warning"}', value: 1}
      - {expr: *SedimentLagging, eval_time: 10m, exp_samples: []}

  # The good one waits an hour for a transaction's marker, and meanwhile the store fails once.
  - name: SedimentOffloadingBlocked
    interval: 1m
    input_series:
      - {series: 'sediment_offload_blocked_seconds{instance="bad", cause="acl"}', values: 0+60x130}
      - {series: 'sediment_offload_blocked_seconds{instance="bad", cause="transaction"}', values: 0+60x130}
      - {series: 'sediment_offload_blocked_seconds{instance="bad", cause="not_archived"}', values: 0+60x130}
      - {series: 'sediment_offload_blocked_seconds{instance="good", cause="transaction"}', values: 0+60x59 0 3660+60x4 0x65}
      - {series: 'sediment_offload_blocked_seconds{instance="good", cause="store"}', values: 0x59 3600 0x70}
    promql_expr_test:
      - expr: &SedimentOffloadingBlocked 'count by (instance, cause, severity) (ALERTS{alertname="SedimentOffloadingBlocked", alertstate="firing"})'
        eval_time: 130m
        exp_samples:
          - {labels: '{instance="bad", cause="acl", severity="warning"}', value: 1}
          - {labels: '{instance="bad", cause="transaction", severity="warning"}', value: 1}
          - {labels: '{instance="bad", cause="not_archived", severity="warning"}', value: 1}
      - expr: *SedimentOffloadingBlocked
        eval_time: 17m
        exp_samples: &onlyTheACL
          - {labels: '{instance="bad", cause="acl", severity="warning"}', value: 1}
      - {expr: *SedimentOffloadingBlocked, eval_time: 60m, exp_samples: *onlyTheACL}
      - {expr: *SedimentOffloadingBlocked, eval_time: 14m, exp_samples: []}

  - name: SedimentStoreErrors
    interval: 1m
    input_series:
      - {series: 'sediment_store_requests_total{instance="bad", operation="put"}', values: 0+100x30}
      - {series: 'sediment_store_errors_total{instance="bad", operation="put"}', values: 0+10x30}
      - {series: 'sediment_store_requests_total{instance="good", operation="put"}', values: 0+100x30}
      - {series: 'sediment_store_requests_total{instance="good", operation="get"}', values: 0+1x30}
      - {series: 'sediment_store_errors_total{instance="good", operation="get"}', values: 0+1x30}
    promql_expr_test:
      - expr: &SedimentStoreErrors 'count by (instance, severity) (ALERTS{alertname="SedimentStoreErrors", alertstate="firing"})'
        eval_time: 20m
        exp_samples:
          - {labels: '{instance="bad", severity="warning"}', value: 1}
      - {expr: *SedimentStoreErrors, eval_time: 10m, exp_samples: []}

  - name: SedimentThrottled
    interval: 1m
    input_series:
      - {series: 'sediment_throttled_seconds_total{instance="bad"}', values: 0+55x50}
      - {series: 'sediment_throttled_seconds_total{instance="good"}', values: 0+55x50}
      - {series: 'sediment_lag_bytes{instance="bad"}', values: 0+100x50}
      - {series: 'sediment_lag_bytes{instance="good"}', values: 9000-100x50}
    promql_expr_test:
      - expr: &SedimentThrottled 'count by (instance, severity) (ALERTS{alertname="SedimentThrottled", alertstate="firing"})'
        eval_time: 45m
        exp_samples:
          - {labels: '{instance="bad", severity="warning"}', value: 1}
      - {expr: *SedimentThrottled, eval_time: 20m, exp_samples: []}

  - name: SedimentReadsFailing
    interval: 1m
    input_series:
      - {series: 'sediment_serve_read_errors_total{instance="bad", cause="gap"}', values: 0+3x20}
      - {series: 'sediment_serve_read_errors_total{instance="good", cause="gap"}', values: 0x5 1x15}
    promql_expr_test:
      - expr: &SedimentReadsFailing 'count by (instance, severity) (ALERTS{alertname="SedimentReadsFailing", alertstate="firing"})'
        eval_time: 15m
        exp_samples:
          - {labels: '{instance="bad", severity="warning"}', value: 1}
      - {expr: *SedimentReadsFailing, eval_time: 8m, exp_samples: []}

  # The good one runs once a day.
  - name: SedimentCopyLagging
    interval: 1m
    input_series:
      - {series: 'sediment_copy_lag_seconds{instance="bad"}', values: 3660+60x20}
      - {series: 'sediment_copy_interval_seconds{instance="bad"}', values: 60x20}
      - {series: 'sediment_copy_lag_seconds{instance="good"}', values: 86400+60x20}
      - {series: 'sediment_copy_interval_seconds{instance="good"}', values: 86400x20}
    promql_expr_test:
      - expr: &SedimentCopyLagging 'count by (instance, severity) (ALERTS{alertname="SedimentCopyLagging", alertstate="firing"})'
        eval_time: 20m
        exp_samples:
          - {labels: '{instance="bad", severity="warning"}', value: 1}
      - {expr: *SedimentCopyLagging, eval_time: 10m, exp_samples: []}

  - name: SedimentCopyFailing
    interval: 1m
    input_series:
      - {series: 'sediment_copy_problems{instance="bad"}', values: 2x15}
      - {series: 'sediment_copy_problems{instance="good"}', values: 1x5 0x10}
    promql_expr_test:
      - expr: &SedimentCopyFailing 'count by (instance, severity) (ALERTS{alertname="SedimentCopyFailing", alertstate="firing"})'
        eval_time: 12m
        exp_samples:
          - {labels: '{instance="bad", severity="warning"}', value: 1}
      - {expr: *SedimentCopyFailing, eval_time: 9m, exp_samples: []}
