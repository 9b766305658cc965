{{- if .Values.serve.enabled -}}
{{- $values := .Values.serve -}}
{{- if and (not $values.nodeIDs) (gt (int $values.replicas) 1) -}}
  {{- fail "serve.replicas must be 1 without serve.nodeIDs, because one process keeps the consumer groups" -}}
{{- end -}}
{{- $text := include "sediment.serveSettings" . -}}
{{- $settings := fromYaml $text -}}
{{- $port := include "sediment.port" (list "serve.config.listen" $settings.listen) | int -}}
{{- $serve := dict "root" . "pod" $values "owner" "serve" "component" "serve" "settings" $text "restartOn" (omit $settings "topics" "read_rate") -}}
{{- include "sediment.checkIdentityFiles" $serve -}}
{{ include "sediment.belongings" $serve }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "sediment.metadata" $serve | nindent 2 }}
spec:
  type: {{ $values.serviceType }}
  selector:
    {{- include "sediment.selector" $serve | nindent 4 }}
  ports:
    - {name: kafka, port: {{ $port }}}
    {{- range $values.nodeIDs }}
    - {name: broker-{{ int . }}, port: {{ sub (add $port 1 .) $settings.first_node_id }}}
    {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "sediment.metadata" $serve | nindent 2 }}
spec:
  replicas: {{ $values.replicas }}
  strategy:
    type: {{ empty $values.nodeIDs | ternary "Recreate" "RollingUpdate" }}
  selector:
    matchLabels:
      {{- include "sediment.selector" $serve | nindent 6 }}
  template:
    metadata:
      {{- include "sediment.podMetadata" $serve | nindent 6 }}
    spec:
      {{- include "sediment.podSpec" $serve | nindent 6 }}
      containers:
        - args: [serve]
          {{- include "sediment.container" $serve | nindent 10 }}
          ports:
            - {name: kafka, containerPort: {{ $port }}}
            - {name: http, containerPort: {{ include "sediment.port" (list "config.http" $settings.http) }}}
          {{- include "sediment.probes" . | nindent 10 }}
          volumeMounts:
            {{- include "sediment.mounts" $serve | nindent 12 }}
            - {name: state, mountPath: {{ quote $settings.state_dir }}}
      volumes:
        {{- include "sediment.volumes" $serve | nindent 8 }}
        - name: state
          {{- if $values.stateClaim }}
          persistentVolumeClaim: {claimName: {{ quote $values.stateClaim }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
{{- end }}
