{{- if .Values.backfill.enabled -}}
{{- $values := .Values.backfill -}}
{{- if not (or $values.claim $values.nodeName $values.fromBrokers) -}}
  {{- fail "a backfill needs backfill.claim, a broker's volume claim, or backfill.nodeName, or backfill.fromBrokers=true" -}}
{{- end -}}
{{- $args := list "backfill" -}}
{{- if $values.fromBrokers -}}
  {{- if $values.claim }}{{ fail "backfill.fromBrokers reads no disk, so it takes no backfill.claim" }}{{ end -}}
  {{- if not .Values.config.brokers }}{{ fail "backfill.fromBrokers needs config.brokers" }}{{ end -}}
  {{- $args = append $args "--from-brokers" -}}
{{- end -}}
{{- if $values.claim }}{{ $args = append $args (printf "--log-dir=/volume/%s" $values.logDir) }}{{ end -}}
{{- $job := dict "root" . "pod" .Values.agent "owner" "agent" "component" "backfill" "restartOn" .Values.config -}}
apiVersion: batch/v1
kind: Job
metadata:
  {{- /* A Job cannot be changed, so other values make another Job. */}}
  name: {{ include "sediment.name" . }}-backfill-{{ list (omit .Values "serve" "verify" "repack" "erase" "copy" "restore" "monitoring") .Chart | toJson | sha256sum | trunc 8 }}
  labels:
    {{- include "sediment.selector" $job | nindent 4 }}
spec:
  backoffLimit: 2
  template:
    metadata:
      {{- include "sediment.podMetadata" $job | nindent 6 }}
    spec:
      restartPolicy: Never
      {{- with $values.nodeName }}
      nodeName: {{ quote . }}
      {{- end }}
      {{- include "sediment.podSpec" $job | nindent 6 }}
      containers:
        - args: {{ concat $args $values.args | toJson }}
          {{- include "sediment.container" $job | nindent 10 }}
          volumeMounts:
            {{- include "sediment.mounts" $job | nindent 12 }}
            {{- if $values.claim }}
            - {name: logs, mountPath: /volume, readOnly: true}
            {{- else if not $values.fromBrokers }}
            {{- include "sediment.hostMounts" $job | trim | nindent 12 }}
            {{- end }}
      volumes:
        {{- include "sediment.volumes" $job | nindent 8 }}
        {{- if $values.claim }}
        - name: logs
          persistentVolumeClaim: {claimName: {{ quote $values.claim }}, readOnly: true}
        {{- else if not $values.fromBrokers }}
        {{- include "sediment.hostVolumes" $job | trim | nindent 8 }}
        {{- end }}
{{- end }}
