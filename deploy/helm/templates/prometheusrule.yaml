{{- if .Values.prometheusRule.enabled }}
{{- $job := include "fairwatch.fullname" . }}
{{- $casino := include "fairwatch.casino" . }}
{{- $selector := printf "job=%q, namespace=%q" $job .Release.Namespace }}
{{- /* Only the ServiceMonitor is sure to set this label. */}}
{{- if .Values.serviceMonitor.enabled }}
{{- $selector = printf "%s, casino=%q" $selector $casino }}
{{- end }}
{{- $dashboard := include "fairwatch.publicUrl" . | default "http://127.0.0.1:8780" | trimSuffix "/" }}
{{- $runbook := include "fairwatch.chosenRunbookUrl" . | default (print $dashboard "/runbook") }}
{{- $rules := include "fairwatch.linkedFile" (dict "root" . "name" "prometheus-rules.yaml")
  | replace "job=\"fairwatch\"" $selector
  | replace "runbook_url: http://127.0.0.1:8780/runbook" (print "runbook_url: " $runbook)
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
            {{- if $.Values.serviceMonitor.enabled }}
            casino: {{ $casino | quote }}
            {{- end }}
            check: {{ $check | quote }}
          expr: vector({{ int64 $count }})
        {{- end }}
    {{- end }}
{{- end }}
