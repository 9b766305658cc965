{{- /*
An erasure that ran again would also take the records that were written since. So it has no schedule, and is no
Job of the release, which an upgrade, a rollback or a GitOps tool could create anew.
*/ -}}
{{- if .Values.erase.enabled -}}
{{- $values := .Values.erase -}}
{{- $args := list (print "--topic=" (required "an erasure needs erase.topic" $values.topic)) -}}
{{- with $values.keysSecret }}{{ $args = append $args (printf "--keys-file=/secrets/%s/keys" .) }}{{ end -}}
{{- $selects := $values.keysSecret -}}
{{- range $values.args -}}
  {{- if regexMatch "^--(key|keys-file)(=|$)" . -}}
    {{- fail "anyone who may list pods could read a key in erase.args; put the keys in a Secret, and name it in erase.keysSecret" -}}
  {{- end -}}
  {{- $selects = or $selects (regexMatch "^--(header|deleted-keys)(=|$)" .) -}}
{{- end -}}
{{- if not $selects }}{{ fail "an erasure needs erase.keysSecret, or --header or --deleted-keys in erase.args" }}{{ end -}}
{{- $job := dict "root" . "command" "erase" -}}
{{- $_ := set $job "settings" (include "sediment.rewriteSettings" $job) -}}
{{ include "sediment.shardedJob" (set $job "args" (append $args (include "sediment.yes" $job) | compact)) }}
{{- end }}
