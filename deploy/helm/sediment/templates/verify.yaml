{{- if .Values.verify.enabled -}}
{{- $values := .Values.verify -}}
{{- if and $values.samplePeriod (not $values.sample) -}}
  {{- fail "verify.samplePeriod needs verify.sample" -}}
{{- end -}}
{{- $args := list "--deep" -}}
{{- with $values.sample }}{{ $args = append $args (print "--sample=" .) }}{{ end -}}
{{- with $values.samplePeriod }}{{ $args = append $args (print "--sample-period=" .) }}{{ end -}}
{{- $job := dict "root" . "command" "verify" "args" $args -}}
{{ include "sediment.shardedJob" (set $job "settings" (include "sediment.archiveSettings" $job)) }}
{{- end }}
