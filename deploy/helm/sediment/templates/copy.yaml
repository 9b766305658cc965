{{- if .Values.copy.enabled -}}
{{- $values := .Values.copy -}}
{{- $to := required "a copy needs copy.to, the URL of the second store" $values.to -}}
{{- include "sediment.checkMounted" (dict "pod" $values "owner" "copy" "settings" $to) -}}
{{- range $values.args -}}
  {{- if regexMatch "^--(to|follow|shard|listen)(=|$)" . -}}
    {{- fail (printf "take %s out of copy.args; the chart sets it from copy.to, copy.follow, copy.shards or config.http" .) -}}
  {{- end -}}
{{- end -}}
{{- $args := list (print "--to=" $to) -}}
{{- with toString $values.expiryDelay }}{{ $args = append $args (print "--expiry-delay=" .) }}{{ end -}}
{{- $settings := include "sediment.archiveSettings" (dict "root" . "command" "copy") -}}
{{- if not $values.follow -}}
{{- if $values.interval }}{{ fail "copy.interval needs copy.follow=true; without that, set copy.schedule" }}{{ end -}}
{{ include "sediment.shardedJob" (dict "root" . "command" "copy" "args" $args "settings" $settings) }}
{{- else -}}
{{- if or $values.schedule (gt (int $values.shards) 1) -}}
  {{- fail "copy.follow runs one pod without end, so it takes neither copy.schedule nor copy.shards" -}}
{{- end -}}
{{- $http := .Values.config.http -}}
{{- $port := include "sediment.port" (list "config.http" $http) -}}
{{- $args = concat (list "copy") $args (list "--follow" (print "--listen=" $http)) -}}
{{- with $values.interval }}{{ $args = append $args (print "--interval=" .) }}{{ end -}}
{{- $copy := dict "root" . "pod" $values "owner" "copy" "component" "copy" "settings" $settings "restartOn" $settings -}}
{{ include "sediment.belongings" $copy }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "sediment.metadata" $copy | nindent 2 }}
spec:
  replicas: 1
  # Two pods would download and upload the same entries.
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- include "sediment.selector" $copy | nindent 6 }}
  template:
    metadata:
      {{- include "sediment.podMetadata" $copy | nindent 6 }}
    spec:
      {{- include "sediment.podSpec" $copy | nindent 6 }}
      containers:
        - args: {{ concat $args $values.args | toJson }}
          {{- include "sediment.container" $copy | nindent 10 }}
          ports:
            - {name: http, containerPort: {{ $port }}}
          {{- include "sediment.probes" . | nindent 10 }}
          volumeMounts:
            {{- include "sediment.mounts" $copy | nindent 12 }}
      volumes:
        {{- include "sediment.volumes" $copy | nindent 8 }}
{{- end }}
{{- end }}
