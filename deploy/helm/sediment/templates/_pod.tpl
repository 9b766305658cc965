{{/*
The parts that all pods share. Each takes root; pod, the values of the agent,
serve, a bulk command or a restore; and owner, whose account and settings the pod uses.
*/}}

{{- define "sediment.podSpec" -}}
{{- $security := deepCopy (.pod.podSecurityContext | default .root.Values.podSecurityContext) -}}
{{- with .pod.supplementalGroups }}{{ $_ := set $security "supplementalGroups" . }}{{ end -}}
{{- if .pod.stateClaim }}{{ $security = merge $security (dict "fsGroup" 65532) }}{{ end -}}
serviceAccountName: {{ .pod.serviceAccount.existing | default (printf "%s-%s" (include "sediment.name" .root) .owner) }}
automountServiceAccountToken: false
enableServiceLinks: false
terminationGracePeriodSeconds: 45
securityContext:
  {{- toYaml $security | nindent 2 }}
{{- with .root.Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- range $key, $value := pick .pod "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "sediment.container" -}}
{{- $image := .root.Values.image -}}
name: sediment
image: {{ printf "%s:%v" $image.repository ($image.tag | default .root.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
env:
  - name: SEDIMENT_CONFIG
    value: /etc/sediment/sediment.yaml
  {{- with .pod.env }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- with .pod.envSecrets }}
envFrom:
  {{- range . }}
  - secretRef: {name: {{ quote . }}}
  {{- end }}
{{- end }}
securityContext:
  {{- toYaml (.pod.securityContext | default .root.Values.securityContext) | nindent 2 }}
resources:
  {{- toYaml .pod.resources | nindent 2 }}
{{- end -}}

{{/* /healthz is no probe: it fails while the store is down, when a restart would drop held files. */}}
{{- define "sediment.probes" -}}
startupProbe:
  httpGet: {path: /livez, port: http}
  periodSeconds: 2
  failureThreshold: 90
livenessProbe:
  httpGet: {path: /livez, port: http}
  timeoutSeconds: 10
  periodSeconds: 20
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: http}
  timeoutSeconds: 10
{{- end -}}

{{- define "sediment.mounts" -}}
- {name: settings, mountPath: /etc/sediment, readOnly: true}
{{- range $i, $name := .pod.fileSecrets }}
- {name: secret-{{ $i }}, mountPath: /secrets/{{ $name }}, readOnly: true}
{{- end }}
{{- end -}}

{{- define "sediment.volumes" -}}
- name: settings
  configMap: {name: {{ include "sediment.name" .root }}-{{ .owner }}}
{{- range $i, $name := .pod.fileSecrets }}
- name: secret-{{ $i }}
  secret: {secretName: {{ quote $name }}}
{{- end }}
{{- end -}}

{{/* Propagation shows the volumes of brokers that come later, and frees those of brokers that leave. */}}
{{- define "sediment.hostMounts" -}}
{{- range $i, $path := include "sediment.hostPaths" .root | fromJsonArray }}
- {name: logs-{{ $i }}, mountPath: {{ quote $path }}, readOnly: true, mountPropagation: HostToContainer}
{{- end }}
{{- end -}}

{{- define "sediment.hostVolumes" -}}
{{- range $i, $path := include "sediment.hostPaths" .root | fromJsonArray }}
- name: logs-{{ $i }}
  hostPath: {path: {{ quote $path }}, type: Directory}
{{- end }}
{{- end -}}

{{/* Fails if the text in settings names a file of a Secret that the pod does not mount. */}}
{{- define "sediment.checkMounted" -}}
{{- range regexFindAll "[ =]/secrets/[a-z0-9.-]+/" .settings -1 -}}
  {{- if not (has (base .) $.pod.fileSecrets) -}}
    {{- fail (printf "the settings name a file in /secrets/%[1]s, which is not mounted; add %[1]s to %[2]s.fileSecrets" (base .) $.owner) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* An owner's account and settings file. Also takes settings, the file's text. */}}
{{- define "sediment.belongings" -}}
{{- $names := dict "root" .root "component" .owner -}}
{{- include "sediment.checkMounted" . -}}
{{- if not .pod.serviceAccount.existing -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "sediment.metadata" $names | nindent 2 }}
  {{- with .pod.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
---
{{ end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "sediment.metadata" $names | nindent 2 }}
data:
  sediment.yaml: |
    {{- .settings | nindent 4 }}
{{- end -}}

{{/* Also takes component, and restartOn, the settings whose change replaces the pod. */}}
{{- define "sediment.podMetadata" -}}
labels:
  {{- include "sediment.selector" . | nindent 2 }}
  {{- with .pod.podLabels }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
annotations:
  checksum/settings: {{ toJson .restartOn | sha256sum | quote }}
  {{- with .pod.podAnnotations }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}
