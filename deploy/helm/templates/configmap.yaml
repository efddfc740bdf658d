{{- $files := dict "fairwatch.toml" (.Values.config | default (include "fairwatch.emptyConfig" .)) }}
{{- with .Values.idl }}
{{- $_ := set $files "idl.json" . }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "fairwatch.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fairwatch.labels" . | nindent 4 }}
data:
  {{- merge $files .Values.files | toYaml | nindent 2 }}
