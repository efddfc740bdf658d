{{- define "fairwatch.name" -}}
{{- .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* Short enough to take the suffix "-subscriber" within 63 characters. */}}
{{- define "fairwatch.fullname" -}}
{{- $name := include "fairwatch.name" . }}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- .Values.fullnameOverride | default $joined | trunc 52 | trimSuffix "-" }}
{{- end }}

{{- define "fairwatch.selectorLabels" -}}
app.kubernetes.io/name: {{ include "fairwatch.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "fairwatch.labels" -}}
{{ include "fairwatch.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "fairwatch.serviceAccountName" -}}
{{- .Values.serviceAccount.name | default (.Values.serviceAccount.create | ternary (include "fairwatch.fullname" .) "default") }}
{{- end }}

{{- define "fairwatch.image" -}}
{{- with .Values.image }}
{{- if .digest }}{{ .repository }}@{{ .digest }}{{ else }}{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{/* The workloads of this mode, between spaces. Each is also a key of the values. */}}
{{- define "fairwatch.components" -}}
{{- eq .Values.mode "embedded" | ternary "embedded" "subscriber verifier monitor web" }}
{{- end }}

{{- define "fairwatch.publicUrl" -}}
{{- if .Values.publicUrl }}{{ .Values.publicUrl }}
{{- else if .Values.ingress.enabled }}http{{ if .Values.ingress.tlsSecret }}s{{ end }}://{{ .Values.ingress.host }}
{{- end }}
{{- end }}

{{- define "fairwatch.casino" -}}
{{- .Values.casino | default .Release.Name }}
{{- end }}

{{/* Empty unless one is chosen. Reused values may hold release 0.1.0's default, a path. */}}
{{- define "fairwatch.chosenRunbookUrl" -}}
{{- with .Values.prometheusRule.runbookUrl }}{{ if hasPrefix "http" . }}{{ . }}{{ end }}{{ end }}
{{- end }}

{{/* Takes the root and the name of a file that is a link into the repository's config/. */}}
{{- define "fairwatch.linkedFile" -}}
{{- $text := .root.Files.Get (printf "files/%s" .name) }}
{{- if not (contains "\n" $text) }}
{{- fail (printf "files/%s is missing, or was checked out without symbolic links. Copy config/%s over it." .name .name) }}
{{- end }}
{{- $text }}
{{- end }}
