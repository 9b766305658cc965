{{/* The settings of the agent and of a backfill. */}}
{{- define "sediment.agentSettings" -}}
{{- $required := ternary (list "store" "retention" "brokers") (list "store") .Values.agent.enabled -}}
{{- range $required -}}
  {{- if not (get $.Values.config .) -}}
    {{- fail (printf "config.%s is required; docs/settings.md describes it" .) -}}
  {{- end -}}
{{- end -}}
{{- if .Values.config.identity_file -}}
  {{- fail "config goes to the agents, which need no secret key; set identity_file in the config under serve, verify, repack, erase or restore" -}}
{{- end -}}
{{- if and (hasKey .Values.config "encrypt_to") (has (toJson .Values.config.encrypt_to) (list "null" "\"\"" "[]")) -}}
  {{- fail "config.encrypt_to is empty, which would store records in the clear; give a public key, or write off" -}}
{{- end -}}
{{- $settings := dict "state_dir" "/var/lib/sediment" "log_dir" "/var/lib/kafka" -}}
{{- range $key, $value := .Values.config -}}
  {{- if not (has (toJson $value) (list "null" "\"\"")) -}}
    {{- $_ := set $settings $key $value -}}
  {{- end -}}
{{- end -}}
{{- toYaml $settings -}}
{{- end -}}

{{- define "sediment.serveSettings" -}}
{{- $settings := pick (include "sediment.agentSettings" . | fromYaml) "store" "cluster" "topics" "state_dir" "http" "log_level" "log_format" "on_gap" "read_rate" "read_cache" -}}
{{- with .Values.serve.nodeIDs -}}
  {{- $_ := set $settings "brokers" (required "a relay needs config.brokers" $.Values.config.brokers) -}}
  {{- $_ = set $settings "first_node_id" (first .) -}}
  {{- range . }}{{ $_ = set $settings "first_node_id" (min . $settings.first_node_id) }}{{ end -}}
  {{- $settings = merge $settings (pick $.Values.config "client_config" "mode" "gap_wait") -}}
{{- end -}}
{{- $_ := set $settings "advertise" (printf "%s-serve.%s.svc" (include "sediment.name" .) .Release.Namespace) -}}
{{- $settings = mergeOverwrite $settings .Values.serve.config -}}
{{- if not (or $settings.insecure $settings.tls_cert) -}}
  {{- fail "serve would let any pod read the whole archive; set serve.config.tls_cert and tls_key with tls_client_ca or sasl_users, or accept that with serve.config.insecure=true" -}}
{{- end -}}
{{- toYaml $settings -}}
{{- end -}}

{{/* The settings of a check or a copy. Takes root and command. */}}
{{- define "sediment.archiveSettings" -}}
{{- $settings := pick (include "sediment.agentSettings" .root | fromYaml) "store" "cluster" "log_level" "log_format" -}}
{{- toYaml (mergeOverwrite $settings (get .root.Values .command).config) -}}
{{- end -}}

{{/* The settings of a repack or an erasure. Takes root and command. */}}
{{- define "sediment.rewriteSettings" -}}
{{- $settings := pick (include "sediment.agentSettings" .root | fromYaml) "store" "cluster" "log_level" "log_format" "compression" "encrypt_to" "topics" -}}
{{- toYaml (mergeOverwrite $settings (get .root.Values .command).config) -}}
{{- end -}}

{{- define "sediment.restoreSettings" -}}
{{- $settings := pick (include "sediment.agentSettings" . | fromYaml) "store" "cluster" "brokers" "client_config" "log_level" "log_format" "on_gap" "read_rate" "read_cache" -}}
{{- toYaml (mergeOverwrite $settings .Values.restore.config) -}}
{{- end -}}

{{/* The port of an address. Takes a list of the setting's name and its value. */}}
{{- define "sediment.port" -}}
{{- regexFind ":[0-9]+$" (last . | toString | trim) | trimPrefix ":" | required (printf "%s must be like \":9308\", since the pod's ports and probes come from it" (first .)) -}}
{{- end -}}

{{/* The narrowest directories that hold all that log_dir can match, as a JSON list. */}}
{{- define "sediment.hostPaths" -}}
{{- $dirs := (include "sediment.agentSettings" . | fromYaml).log_dir -}}
{{- $paths := list -}}
{{- range $dirs | join "," | splitList "," -}}
  {{- with trim . -}}
    {{- $path := regexReplaceAll "/[^/]*[*?\\[].*$" (clean .) "" -}}
    {{- if not (regexMatch "^/." $path) -}}
      {{- fail (printf "config.log_dir: %q must start with a directory of the node, other than /, that has no wildcard" .) -}}
    {{- end -}}
    {{- $paths = append $paths $path -}}
  {{- end -}}
{{- end -}}
{{- $outermost := list -}}
{{- range $path := $paths | uniq -}}
  {{- $inside := false -}}
  {{- range $paths }}{{ $inside = or $inside (hasPrefix (print . "/") $path) }}{{ end -}}
  {{- if not $inside }}{{ $outermost = append $outermost $path }}{{ end -}}
{{- end -}}
{{- toJson $outermost -}}
{{- end -}}
