{{- if .Values.restore.enabled -}}
{{- $values := .Values.restore -}}
{{- if not $values.brokers }}{{ fail "a restore needs restore.brokers, with every broker's volumes" }}{{ end -}}
{{- if not $values.args }}{{ fail "a restore needs restore.args, such as [--topic, '*', --adopt]" }}{{ end -}}
{{- $settings := include "sediment.restoreSettings" . | fromYaml -}}
{{- $bootstrap := $settings.brokers | default list | join "," | required "a restore needs config.brokers" -}}
{{- $text := omit $settings "brokers" | toYaml -}}
{{- $pod := include "sediment.restorePod" . | fromJson -}}
{{- $restore := dict "root" . "pod" $pod "owner" "restore" "component" "restore" "settings" $text "restartOn" $text -}}
{{- include "sediment.checkIdentityFiles" $restore -}}
{{ include "sediment.belongings" $restore }}
{{- range $broker := include "sediment.restoreBrokers" . | fromJsonArray }}
{{- $args := list "restore" (print "--to-brokers=" $bootstrap) }}
{{- range $broker.logDirs }}{{ $args = append $args (print "--to-log-dir=" .) }}{{ end }}
{{- $job := set (set (omit $restore) "broker" $broker) "args" (concat $args $values.args) }}
{{- $template := include "sediment.restoreTemplate" $job }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- /* A Job cannot be changed, so another pod or attempt makes another Job. The name fits in a label. */}}
  name: {{ include "sediment.name" $ | trunc 35 | trimAll "-." }}-restore-{{ $broker.id }}-{{ print $template (int64 $values.attempt) | sha256sum | trunc 8 }}
  labels:
    {{- include "sediment.selector" $job | nindent 4 }}
spec:
  # The Jobs wait for each other, so one that ran again alone could only time out.
  backoffLimit: 0
  template:
    {{- $template | nindent 4 }}
{{- end }}
{{- end }}
