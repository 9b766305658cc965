{{- if .Values.repack.enabled -}}
{{- $job := dict "root" . "command" "repack" -}}
{{- $_ := set $job "settings" (include "sediment.rewriteSettings" $job) -}}
{{ include "sediment.shardedJob" (set $job "args" (list (include "sediment.yes" $job) | compact)) }}
{{- end }}
