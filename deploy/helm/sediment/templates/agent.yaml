{{- $text := include "sediment.agentSettings" . -}}
{{- $settings := fromYaml $text -}}
{{- /* The agent reloads these, and a needless restart could drop held files. */ -}}
{{- $restartOn := omit $settings "topics" "retention" "retention_bytes" "local_retention" "local_retention_bytes" "on_topic_delete" "delete_grace" "max_upload_interval" "upload_rate" "compression" "encrypt_to" "merge" -}}
{{- $agent := dict "root" . "pod" .Values.agent "owner" "agent" "component" "agent" "settings" $text "restartOn" $restartOn -}}
{{- if or .Values.agent.enabled .Values.backfill.enabled .Values.restore.enabled -}}
{{ include "sediment.belongings" $agent }}
{{- end }}
{{- if .Values.agent.enabled }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "sediment.metadata" $agent | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "sediment.selector" $agent | nindent 6 }}
  minReadySeconds: 10
  updateStrategy:
    {{- toYaml .Values.agent.updateStrategy | nindent 4 }}
  template:
    metadata:
      {{- include "sediment.podMetadata" $agent | nindent 6 }}
    spec:
      {{- include "sediment.podSpec" $agent | nindent 6 }}
      containers:
        - args: [run]
          {{- include "sediment.container" $agent | nindent 10 }}
          ports:
            - {name: http, containerPort: {{ include "sediment.port" (list "config.http" $settings.http) }}}
          {{- include "sediment.probes" . | nindent 10 }}
          volumeMounts:
            {{- include "sediment.mounts" $agent | nindent 12 }}
            {{- include "sediment.hostMounts" $agent | trim | nindent 12 }}
            - {name: state, mountPath: {{ quote $settings.state_dir }}}
      volumes:
        {{- include "sediment.volumes" $agent | nindent 8 }}
        {{- include "sediment.hostVolumes" $agent | trim | nindent 8 }}
        - name: state
          emptyDir: {}
{{- end }}
