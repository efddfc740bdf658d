{{/*
Refuse values that cannot work. With --reuse-values, Helm gives none of this chart's defaults, so a
value that release 0.1.0 lacked may be nil.
*/}}
{{- define "fairwatch.validate" -}}
{{- $variables := list }}
{{- range .Values.extraEnv }}
{{- $variables = append $variables .name }}
{{- end }}
{{- $reuse := .Release.IsUpgrade | ternary " This upgrade would drop the release's values: add --reuse-values, or give them all again." "" }}
{{- if not (or (trim .Values.secrets.rpc.value) .Values.secrets.rpc.existingSecret (has "FAIRWATCH_RPC" $variables) (regexMatch "(?m)^\\s*rpc\\s*=" .Values.config)) }}
{{- fail (print "fairwatch needs an RPC address: set secrets.rpc.existingSecret or secrets.rpc.value." $reuse) }}
{{- end }}
{{- if and .Release.IsUpgrade (not (include "fairwatch.namesProgram" .)) }}
{{- fail (print "These values name no program: set config and idl, or program." $reuse) }}
{{- end }}
{{- range $name, $secret := .Values.secrets }}
{{- if and $secret.value $secret.existingSecret }}
{{- fail (printf "Set secrets.%s.value or secrets.%s.existingSecret, not both." $name $name) }}
{{- end }}
{{- end }}
{{- if and .Values.ingress.enabled (not .Values.ingress.host) }}
{{- fail "An Ingress needs ingress.host." }}
{{- end }}
{{- if eq .Values.mode "distributed" }}
{{- if not .Values.kafka.brokers }}
{{- fail "Distributed mode needs Kafka. Set kafka.brokers, or use mode=embedded." }}
{{- end }}
{{- if not (or .Values.secrets.db.value .Values.secrets.db.existingSecret) }}
{{- fail "Distributed mode needs PostgreSQL. Set secrets.db.existingSecret or secrets.db.value." }}
{{- end }}
{{- if ne (empty .Values.kafka.saslUsername) (empty (or .Values.secrets.kafkaPassword.value .Values.secrets.kafkaPassword.existingSecret)) }}
{{- fail "For SASL, set both kafka.saslUsername and secrets.kafkaPassword." }}
{{- end }}
{{- with .Values.verifier.autoscaling }}
{{- if and .enabled (gt (int .minReplicas) (int .maxReplicas)) }}
{{- fail "verifier.autoscaling.minReplicas is above maxReplicas." }}
{{- end }}
{{- if gt (int (.enabled | ternary .maxReplicas $.Values.verifier.replicas)) (int $.Values.kafka.partitions) }}
{{- fail "More verifiers than partitions would sit idle. Lower their number, or raise kafka.partitions." }}
{{- end }}
{{- end }}
{{- else if .Values.kafka.brokers }}
{{- fail "Embedded mode does not use Kafka. Set mode=distributed, or leave out kafka.brokers." }}
{{- end }}
{{- if .Release.IsUpgrade }}
{{- include "fairwatch.keepSettings" . }}
{{- end }}
{{- end }}

{{/* Empty if nothing in the values could say what to audit. */}}
{{- define "fairwatch.namesProgram" -}}
{{- if or .Values.program .Values.idl .Values.config }}yes{{ end }}
{{- range .Values.extraEnv }}
{{- if regexMatch "^FAIRWATCH_(PROGRAM|IDL|PROFILE|CONFIG)$" .name }}yes{{ end }}
{{- end }}
{{- end }}

{{/* Helm reads 400000000 as a float, and would print it as 4e+08. */}}
{{- define "fairwatch.integer" -}}
{{- if kindIs "string" . }}{{ . }}{{ else }}{{ int64 . }}{{ end }}
{{- end }}

{{/* A container's variables. Takes the root and the component. */}}
{{- define "fairwatch.env" -}}
{{- $values := .root.Values }}
{{- $plain := dict
  "CONFIG" "/etc/fairwatch/fairwatch.toml"
  "IDL" (empty $values.idl | ternary "" "/etc/fairwatch/idl.json")
  "PROGRAM" $values.program
  "FROM_SLOT" (include "fairwatch.integer" $values.fromSlot)
  "RPC_RATE" (toString $values.rpcRate)
  "PUBLIC_URL" (include "fairwatch.publicUrl" .root)
  "ALERTS__RUNBOOK_URL" (include "fairwatch.chosenRunbookUrl" .root)
  "LISTEN" (printf "%s:%d" $values.listen.host (int $values.listen.port))
  "METRICS_LISTEN" (printf "%s:%d" $values.listen.host (int $values.listen.metricsPort))
}}
{{- if eq .component "embedded" }}
{{- if not (or $values.secrets.db.value $values.secrets.db.existingSecret) }}
{{- $_ := set $plain "DB" "sqlite:////data/fairwatch.db" }}
{{- end }}
{{- else }}
{{- $_ := set $plain "KAFKA" (join "," $values.kafka.brokers) }}
{{- end }}
{{- if has .component (list "subscriber" "verifier") }}
{{- with $values.kafka }}
{{- $plain = merge $plain (dict
  "BROKER__TOPIC" .topic
  "BROKER__GROUP" .group
  "BROKER__PARTITIONS" (include "fairwatch.integer" .partitions)
  "BROKER__REPLICATION_FACTOR" (include "fairwatch.integer" .replicationFactor)
  "BROKER__SECURITY_PROTOCOL" .securityProtocol
  "BROKER__SASL_MECHANISM" .saslMechanism
  "BROKER__SASL_USERNAME" .saslUsername
  "BROKER__OAUTH_TOKEN_URL" .oauthTokenUrl
  "BROKER__OAUTH_SCOPE" .oauthScope
  "BROKER__OAUTH_TOKEN_FILE" .oauthTokenFile
) }}
{{- range $name, $key := dict "CA_FILE" .tls.caKey "CERT_FILE" .tls.certKey "KEY_FILE" .tls.keyKey }}
{{- if and $key $values.kafka.tls.existingSecret }}
{{- $_ := set $plain (print "BROKER__" $name) (print "/etc/kafka-tls/" $key) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- range $name, $value := $plain }}
{{- if $value }}
- name: FAIRWATCH_{{ $name }}
  value: {{ $value | quote }}
{{- end }}
{{- end }}
{{- $variables := dict
  "rpc" "RPC"
  "ws" "WS"
  "db" "DB"
  "kafkaPassword" "BROKER__SASL_PASSWORD"
  "webhook" "WEBHOOK"
  "signingKey" "ALERTS__SIGNING_KEY"
  "notify" "ALERTS__NOTIFY"
  "heartbeatUrl" "ALERTS__HEARTBEAT_URL"
}}
{{- $needs := dict
  "embedded" (list "db" "rpc" "ws" "webhook" "signingKey" "notify" "heartbeatUrl")
  "subscriber" (list "db" "rpc" "ws" "kafkaPassword")
  "verifier" (list "db" "kafkaPassword")
  "monitor" (list "db" "rpc" "webhook" "signingKey" "notify" "heartbeatUrl")
  "web" (list "db")
}}
{{- range $name := get $needs .component }}
{{- $secret := get $values.secrets $name }}
{{- if or $secret.value $secret.existingSecret }}
- name: FAIRWATCH_{{ get $variables $name }}
  valueFrom:
    secretKeyRef:
      name: {{ $secret.existingSecret | default (include "fairwatch.fullname" $.root) | quote }}
      key: {{ empty $secret.existingSecret | ternary $name $secret.key | quote }}
{{- end }}
{{- end }}
{{- with $values.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}
