{{- if .Values.prometheusRule.enabled }}
{{- $job := include "fairwatch.fullname" . }}
{{- $rules := include "fairwatch.linkedFile" (dict "root" . "name" "prometheus-rules.yaml")
  | replace "job=\"fairwatch\"" (printf "job=%q, namespace=%q" $job .Release.Namespace)
  | replace "runbook_url: docs/runbook.md" (print "runbook_url: " .Values.prometheusRule.runbookUrl)
  | fromYaml
}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $job }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fairwatch.labels" . | nindent 4 }}
    {{- with .Values.prometheusRule.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  groups:
    {{- toYaml $rules.groups | nindent 4 }}
    {{- with .Values.prometheusRule.acknowledged }}
    - name: fairwatch-acknowledged
      rules:
        {{- range $check, $count := . }}
        - record: job_check:fairwatch_open_findings:acknowledged
          labels:
            namespace: {{ $.Release.Namespace | quote }}
            job: {{ $job | quote }}
            check: {{ $check | quote }}
          expr: vector({{ int64 $count }})
        {{- end }}
    {{- end }}
{{- end }}
