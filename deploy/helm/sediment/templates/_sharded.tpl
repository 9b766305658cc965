{{/*
A bulk command as a CronJob whose Jobs are Indexed, with its account and settings. Takes root; command, which also
names its values; args, to which the shard and the user's own are added; and settings, the file's text.
*/}}
{{- define "sediment.shardedJob" -}}
{{- $values := get .root.Values .command -}}
{{- $shards := int $values.shards -}}
{{- $args := prepend .args .command -}}
{{- if gt $shards 1 }}{{ $args = append $args (printf "--shard=$(JOB_COMPLETION_INDEX)/%d" $shards) }}{{ end -}}
{{- $pod := set (omit $values) "fileSecrets" (concat $values.fileSecrets (list $values.keysSecret) | compact | uniq) -}}
{{- $job := dict "root" .root "pod" $pod "owner" .command "component" .command "settings" .settings "restartOn" .settings -}}
{{- include "sediment.checkIdentityFiles" $job -}}
{{ include "sediment.belongings" $job }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "sediment.metadata" $job | nindent 2 }}
spec:
  {{- with $values.schedule }}
  schedule: {{ quote . }}
  {{- else }}
  # Only "kubectl create job --from" starts it. The day never comes, even if someone resumes it.
  schedule: "0 0 31 2 *"
  suspend: true
  {{- end }}
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  failedJobsHistoryLimit: 3
  jobTemplate:
    metadata:
      labels:
        {{- include "sediment.selector" $job | nindent 8 }}
    spec:
      completionMode: Indexed
      completions: {{ $shards }}
      parallelism: {{ $shards }}
      # A shard that fails is not run again, since a second run could pass and hide the cause. The others go on.
      backoffLimitPerIndex: 0
      podFailurePolicy:
        rules:
          - action: Ignore
            onPodConditions: [{type: DisruptionTarget, status: "True"}]
      template:
        metadata:
          {{- include "sediment.podMetadata" $job | nindent 10 }}
        spec:
          restartPolicy: Never
          {{- include "sediment.podSpec" $job | nindent 10 }}
          containers:
            - args: {{ concat $args $values.args | toJson }}
              {{- include "sediment.container" $job | nindent 14 }}
              volumeMounts:
                {{- include "sediment.mounts" $job | nindent 16 }}
          volumes:
            {{- include "sediment.volumes" $job | nindent 12 }}
{{- end -}}

{{/* Prints --yes if a command's values ask for it. Takes root and command. */}}
{{- define "sediment.yes" -}}
{{- $values := get .root.Values .command -}}
{{- range $values.args -}}
  {{- if regexMatch "^(--yes|-y)(=|$)" . }}{{ fail (printf "set %[1]s.yes=true, and take %[2]s out of %[1]s.args" $.command .) }}{{ end -}}
{{- end -}}
{{- /* In a file, Helm reads the name yes as true unless it has quotes. */ -}}
{{- $answers := pick $values "yes" "true" | values | uniq -}}
{{- if gt (len $answers) 1 -}}
  {{- fail (printf "%s.yes is both true and false; write \"yes\" with its quotes in your values file" .command) -}}
{{- end -}}
{{- if has true $answers }}--yes{{ end -}}
{{- end -}}
