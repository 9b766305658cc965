# Each alert has an entry in docs/runbook.md. The name of the scrape job must contain "sediment".
groups:
  - name: sediment
    rules:
      - alert: SedimentDown
        expr: up{job=~".*sediment.*"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Sediment on {{ $labels.instance }} does not answer"
          runbook_url: https://github.com/sediment-kafka/sediment/blob/main/docs/runbook.md#sedimentdown

      - alert: SedimentArchivesNothing
        expr: absent(sediment_partitions_led > 0)
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: No agent is archiving any partition
          runbook_url: https://github.com/sediment-kafka/sediment/blob/main/docs/runbook.md#sedimentarchivesnothing

      # Several agents watch each broker. This makes one alert of them, which lasts while any of them says so.
      - alert: SedimentBrokerWithoutAgent
        expr: max by (namespace, job, broker) (sediment_broker_without_agent) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Broker {{ $labels.broker }} has no running agent, so the partitions that it leads are not archived"
          runbook_url: https://github.com/sediment-kafka/sediment/blob/main/docs/runbook.md#sedimentbrokerwithoutagent

      # Rules differ for as long as a change of settings takes to reach every agent.
      - alert: SedimentRulesDiffer
        expr: max by (namespace, job) (sediment_agents_with_other_rules) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The agents of {{ $labels.job }} have different rules, which 'sediment agents' shows"
          runbook_url: https://github.com/sediment-kafka/sediment/blob/main/docs/runbook.md#sedimentrulesdiffer

      - alert: SedimentLossNear
        expr: sediment_margin_seconds < 3600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Within an hour, Kafka may delete records on {{ $labels.instance }} that are not archived"
          runbook_url: https://github.com/sediment-kafka/sediment/blob/main/docs/runbook.md#sedimentlossnear

      - alert: SedimentHeldSpaceLow
        expr: sediment_held_bytes > sediment_max_held_bytes / 2
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The agent on {{ $labels.instance }} has used half of its room for deleted segments; do not restart it"
          runbook_url: https://github.com/sediment-kafka/sediment/blob/main/docs/runbook.md#sedimentheldspacelow

      # A count made before the first scrape shows no increase, and an agent that
      # comes back from an outage counts at once. Hence the second line of these four.
      - alert: SedimentHeldFilesDropped
        expr: |
          increase(sediment_held_evictions_total[1h]) > 0
            or sediment_held_evictions_total > 0 and time() - process_start_time_seconds < 3600
        labels: {severity: critical}
        annotations:
          summary: "The agent on {{ $labels.instance }} let go of deleted segments before they were archived"
          runbook_url: https://github.com/sediment-kafka/sediment/blob/main/docs/runbook.md#sedimentheldfilesdropped

      - alert: SedimentGapRecorded
        expr: |
          increase(sediment_gaps_total[1h]) > 0
            or sediment_gaps_total > 0 and time() - process_start_time_seconds < 3600
        labels: {severity: critical}
        annotations:
          summary: "Kafka deleted records on {{ $labels.instance }} before they were archived"
          runbook_url: https://github.com/sediment-kafka/sediment/blob/main/docs/runbook.md#sedimentgaprecorded

      - alert: SedimentDamagedSegment
        expr: |
          increase(sediment_damaged_segments_total[1h]) > 0
            or sediment_damaged_segments_total > 0 and time() - process_start_time_seconds < 3600
        labels: {severity: critical}
        annotations:
          summary: "A segment on the disk of {{ $labels.instance }} is damaged"
          runbook_url: https://github.com/sediment-kafka/sediment/blob/main/docs/runbook.md#sedimentdamagedsegment

      - alert: SedimentDeletionsMissing
        expr: |
          increase(sediment_missing_deletions_total[1h]) > 0
            or sediment_missing_deletions_total > 0 and time() - process_start_time_seconds < 3600
        labels: {severity: warning}
        annotations:
          summary: "Compaction on {{ $labels.instance }} may have removed tombstones before they were archived"
          runbook_url: https://github.com/sediment-kafka/sediment/blob/main/docs/runbook.md#sedimentdeletionsmissing

      - alert: SedimentObjectsMissing
        expr: sediment_missing_objects > 0
        labels: {severity: critical}
        annotations:
          summary: "The agent on {{ $labels.instance }} found that archived objects are gone from the store"
          runbook_url: https://github.com/sediment-kafka/sediment/blob/main/docs/runbook.md#sedimentobjectsmissing

      - alert: SedimentRepairNeeded
        expr: sediment_repairs_needed > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The agent on {{ $labels.instance }} found a part of the archive that needs 'sediment repair'"
          runbook_url: https://github.com/sediment-kafka/sediment/blob/main/docs/runbook.md#sedimentrepairneeded

      - alert: SedimentTransactionHanging
        expr: sediment_partitions_hanging > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A transaction on {{ $labels.instance }} does not end, and read_committed readers stop at it"
          runbook_url: https://github.com/sediment-kafka/sediment/blob/main/docs/runbook.md#sedimenttransactionhanging

      # No margin counts these offsets, and the agent stays healthy.
      - alert: SedimentBackfillNeeded
        expr: sediment_fetchable_offsets > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The archive lacks records that the broker of {{ $labels.instance }} still serves, and only a backfill can copy"
          runbook_url: https://github.com/sediment-kafka/sediment/blob/main/docs/runbook.md#sedimentbackfillneeded

      # A copy has an alert of its own.
      - alert: SedimentUnhealthy
        expr: sediment_healthy == 0 unless sediment_copy_problems
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.instance }} has a problem, which its /healthz names"
          runbook_url: https://github.com/sediment-kafka/sediment/blob/main/docs/runbook.md#sedimentunhealthy

      - alert: SedimentLagging
        expr: sediment_lag_seconds > 3 * 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Records on {{ $labels.instance }} have waited over three hours to be archived"
          runbook_url: https://github.com/sediment-kafka/sediment/blob/main/docs/runbook.md#sedimentlagging

      # In a healthy cluster, the two causes of the second line can last for max_upload_interval.
      - alert: SedimentOffloadingBlocked
        expr: |
          sediment_offload_blocked_seconds{cause!~"not_archived|transaction"} > 600
            or sediment_offload_blocked_seconds{cause=~"not_archived|transaction"} > 2 * 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Offloading on {{ $labels.instance }} is blocked, so the brokers' disks fill (cause: {{ $labels.cause }})"
          runbook_url: https://github.com/sediment-kafka/sediment/blob/main/docs/runbook.md#sedimentoffloadingblocked

      - alert: SedimentStoreErrors
        expr: |
          sum without (operation) (rate(sediment_store_errors_total[10m]))
            / sum without (operation) (rate(sediment_store_requests_total[10m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the requests from {{ $labels.instance }} to the store fail"
          runbook_url: https://github.com/sediment-kafka/sediment/blob/main/docs/runbook.md#sedimentstoreerrors

      - alert: SedimentThrottled
        expr: rate(sediment_throttled_seconds_total[10m]) > 0.5 and delta(sediment_lag_bytes[30m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "upload_rate keeps the agent on {{ $labels.instance }} from catching up"
          runbook_url: https://github.com/sediment-kafka/sediment/blob/main/docs/runbook.md#sedimentthrottled

      - alert: SedimentReadsFailing
        expr: rate(sediment_serve_read_errors_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Clients of {{ $labels.instance }} cannot read the archive (cause: {{ $labels.cause }})"
          runbook_url: https://github.com/sediment-kafka/sediment/blob/main/docs/runbook.md#sedimentreadsfailing

      # The lag of a sound copy rises to its interval, and the length of one run.
      - alert: SedimentCopyLagging
        expr: sediment_copy_lag_seconds > sediment_copy_interval_seconds + 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The copy that {{ $labels.instance }} keeps is over an hour behind"
          runbook_url: https://github.com/sediment-kafka/sediment/blob/main/docs/runbook.md#sedimentcopylagging

      - alert: SedimentCopyFailing
        expr: sediment_copy_problems > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The copy that {{ $labels.instance }} keeps has a problem, which its /healthz names"
          runbook_url: https://github.com/sediment-kafka/sediment/blob/main/docs/runbook.md#sedimentcopyfailing
