{{- if .Values.verify.enabled -}}
{{- $values := .Values.verify -}}
{{- if and $values.samplePeriod (not $values.sample) -}}
  {{- fail "verify.samplePeriod needs verify.sample" -}}
{{- end -}}
{{- $args := list "verify" "--deep" -}}
{{- with $values.sample }}{{ $args = append $args (print "--sample=" .) }}{{ end -}}
{{- with $values.samplePeriod }}{{ $args = append $args (print "--sample-period=" .) }}{{ end -}}
{{- $shards := int $values.shards -}}
{{- if gt $shards 1 }}{{ $args = append $args (printf "--shard=$(JOB_COMPLETION_INDEX)/%d" $shards) }}{{ end -}}
{{- $text := include "sediment.verifySettings" . -}}
{{- $verify := dict "root" . "pod" $values "owner" "verify" "component" "verify" "settings" $text "restartOn" $text -}}
{{- include "sediment.checkIdentityFiles" $verify -}}
{{ include "sediment.belongings" $verify }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "sediment.metadata" $verify | nindent 2 }}
spec:
  schedule: {{ quote $values.schedule }}
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  failedJobsHistoryLimit: 3
  jobTemplate:
    metadata:
      labels:
        {{- include "sediment.selector" $verify | nindent 8 }}
    spec:
      completionMode: Indexed
      completions: {{ $shards }}
      parallelism: {{ $shards }}
      # A shard that fails is not run again, since another sample could pass and hide the damage. The others go on.
      backoffLimitPerIndex: 0
      podFailurePolicy:
        rules:
          - action: Ignore
            onPodConditions: [{type: DisruptionTarget, status: "True"}]
      template:
        metadata:
          {{- include "sediment.podMetadata" $verify | nindent 10 }}
        spec:
          restartPolicy: Never
          {{- include "sediment.podSpec" $verify | nindent 10 }}
          containers:
            - args: {{ concat $args $values.args | toJson }}
              {{- include "sediment.container" $verify | nindent 14 }}
              volumeMounts:
                {{- include "sediment.mounts" $verify | nindent 16 }}
          volumes:
            {{- include "sediment.volumes" $verify | nindent 12 }}
{{- end }}
