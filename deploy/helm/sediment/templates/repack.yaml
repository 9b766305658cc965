{{- if .Values.repack.enabled -}}
{{- $job := dict "root" . "command" "repack" "settings" (include "sediment.repackSettings" .) -}}
{{ include "sediment.shardedJob" (set $job "args" (list (include "sediment.yes" $job) | compact)) }}
{{- end }}
