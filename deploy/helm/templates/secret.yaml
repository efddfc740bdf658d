{{- $data := dict }}
{{- range $name, $secret := .Values.secrets }}
{{- with $secret.value }}
{{- $_ := set $data $name (b64enc .) }}
{{- end }}
{{- end }}
{{- if $data }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "fairwatch.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fairwatch.labels" . | nindent 4 }}
type: Opaque
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}
