{{/* The values of a restore's pods, as JSON: the agent's credentials and tolerations, and the brokers' user. */}}
{{- define "sediment.restorePod" -}}
{{- $agent := .Values.agent -}}
{{- $pod := deepCopy .Values.restore -}}
{{- range list "envSecrets" "fileSecrets" "env" "tolerations" -}}
  {{- $_ := set $pod . (concat (get $agent . | default list) (get $pod . | default list) | uniq) -}}
{{- end -}}
{{- range list "podLabels" "podAnnotations" -}}
  {{- $_ := set $pod . (merge (get $pod . | default dict) (get $agent . | default dict)) -}}
{{- end -}}
{{- if not (or $pod.serviceAccount.existing $pod.serviceAccount.annotations) -}}
  {{- $_ := set $pod.serviceAccount "existing" ($agent.serviceAccount.existing | default (print (include "sediment.name" .) "-agent")) -}}
{{- end -}}
{{- $security := omit .Values.podSecurityContext "fsGroup" -}}
{{- range $key, $value := $pod.podSecurityContext }}{{ $_ := set $security $key $value }}{{ end -}}
{{- if hasKey $security "fsGroup" -}}
  {{- fail "an fsGroup would change the ownership of a running broker's files; put that group in restore.podSecurityContext.supplementalGroups" -}}
{{- end -}}
{{- $_ := set $pod "podSecurityContext" $security -}}
{{- $_ = set $pod "securityContext" (omit .Values.securityContext "runAsUser" "runAsGroup") -}}
{{- toJson $pod -}}
{{- end -}}

{{/* The brokers of restore.brokers one by one, checked and with {id} filled in, as a JSON list. */}}
{{- define "sediment.restoreBrokers" -}}
{{- $brokers := list -}}
{{- $taken := dict -}}
{{- range $set := .Values.restore.brokers -}}
  {{- range $id := $set.ids -}}
    {{- $id = toString (int64 $id) -}}
    {{- $broker := omit $set "ids" | toJson | replace "{id}" $id | fromJson -}}
    {{- if eq (empty $broker.pod) (empty $broker.nodeName) -}}
      {{- fail (printf "restore.brokers: broker %s needs either a pod or a nodeName" $id) -}}
    {{- end -}}
    {{- $own := list -}}
    {{- with $broker.pod }}{{ $own = append $own (print "pod " .) }}{{ end -}}
    {{- range $broker.volumes -}}
      {{- if eq (empty .claim) (empty .hostPath) -}}
        {{- fail (printf "restore.brokers: the volume at %s needs either a claim or a hostPath" .mountPath) -}}
      {{- end -}}
    {{- end -}}
    {{- range $dir := $broker.logDirs -}}
      {{- $holders := list -}}
      {{- range $broker.volumes -}}
        {{- if hasPrefix (print (clean .mountPath) "/") (print (clean $dir) "/") }}{{ $holders = append $holders . }}{{ end -}}
      {{- end -}}
      {{- $volume := first $holders | required (printf "restore.brokers: none of broker %s's volumes is mounted where it would hold %s" $id $dir) -}}
      {{- $where := $volume.claim | default (print $volume.hostPath " of " ($broker.pod | default $broker.nodeName)) -}}
      {{- $own = append $own (printf "%s on %s" $dir (clean (print $where "/" ($volume.subPath | default "")))) -}}
    {{- end -}}
    {{- range $own -}}
      {{- if hasKey $taken . }}{{ fail (printf "restore.brokers: two brokers have %s; put {id} in the name" .) }}{{ end -}}
      {{- $_ := set $taken . true -}}
    {{- end -}}
    {{- $brokers = append $brokers (set $broker "id" $id) -}}
  {{- end -}}
{{- end -}}
{{- toJson $brokers -}}
{{- end -}}

{{/* The pod of one broker's Job. Also takes broker, and args. */}}
{{- define "sediment.restoreTemplate" -}}
{{- $args := list -}}
{{- /* The kubelet would expand $(NAME). */ -}}
{{- range .args }}{{ $args = append $args (replace "$" "$$" .) }}{{ end -}}
metadata:
  {{- include "sediment.podMetadata" . | nindent 2 }}
spec:
  restartPolicy: Never
  {{- with .broker.nodeName }}
  nodeName: {{ quote . }}
  {{- end }}
  {{- with .broker.pod }}
  affinity:
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels: {statefulset.kubernetes.io/pod-name: {{ quote . }}}
  {{- end }}
  {{- include "sediment.podSpec" . | nindent 2 }}
  containers:
    - args: {{ toJson $args }}
      {{- include "sediment.container" . | nindent 6 }}
      volumeMounts:
        {{- include "sediment.mounts" . | nindent 8 }}
        {{- range $i, $volume := .broker.volumes }}
        - {{ set (pick $volume "mountPath" "subPath") "name" (print "logs-" $i) | toJson }}
        {{- end }}
  volumes:
    {{- include "sediment.volumes" . | nindent 4 }}
    {{- range $i, $volume := .broker.volumes }}
    - name: logs-{{ $i }}
      {{- if $volume.claim }}
      persistentVolumeClaim: {claimName: {{ quote $volume.claim }}}
      {{- else }}
      hostPath: {path: {{ quote $volume.hostPath }}, type: Directory}
      {{- end }}
    {{- end }}
{{- end -}}
