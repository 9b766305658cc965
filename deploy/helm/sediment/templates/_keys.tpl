{{/* Fails if an agent could read the keys in a reader's identity_file. Takes root, pod, owner and settings. */}}
{{- define "sediment.checkIdentityFiles" -}}
{{- $values := .root.Values -}}
{{- $files := (fromYaml .settings).identity_file | default list | join "," -}}
{{- if and $files (or $values.agent.enabled $values.backfill.enabled) -}}
  {{- range regexFindAll "/secrets/[a-z0-9.-]+/" $files -1 -}}
    {{- if has (base .) (concat $values.agent.fileSecrets $values.agent.envSecrets) -}}
      {{- fail (printf "the agents would get the Secret %s, which has %s's identity_file; give the keys a Secret of their own" (base .) $.owner) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- /* An anti-affinity to the agents is no answer: it could as well keep an agent off a broker's node. */ -}}
{{- if and $files $values.agent.enabled (not (or .pod.nodeSelector .pod.affinity .pod.exposeKeysToAgents)) -}}
  {{- $remedy := printf "keep %[1]s off those nodes with %[1]s.nodeSelector or %[1]s.affinity" .owner -}}
  {{- if eq .owner "restore" -}}
    {{- $remedy = "set agent.enabled=false until the restore has finished, or accept that with restore.exposeKeysToAgents=true" -}}
  {{- end -}}
  {{- range include "sediment.hostPaths" .root | fromJsonArray -}}
    {{- if or (hasPrefix (print . "/") "/var/lib/kubelet/pods/") (regexMatch "/kubelet(/pods)?$" .) -}}
      {{- fail (printf "the agents mount %[1]s, which has the Secrets of every pod on their nodes, and so %[2]s's identity_file; %[3]s" . $.owner $remedy) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end -}}
