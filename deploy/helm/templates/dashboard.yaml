{{- if .Values.grafanaDashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "fairwatch.fullname" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fairwatch.labels" . | nindent 4 }}
    {{- with .Values.grafanaDashboard.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
data:
  fairwatch.json: |
    {{- include "fairwatch.linkedFile" (dict "root" . "name" "grafana-dashboard.json") | trim | nindent 4 }}
{{- end }}
