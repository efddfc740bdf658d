{{- $embedded := eq .Values.mode "embedded" }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "fairwatch.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fairwatch.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  {{- if $embedded }}
  # The one pod is not ready while its RPC node is down, and the dashboard must say so.
  publishNotReadyAddresses: true
  {{- end }}
  selector:
    {{- include "fairwatch.selectorLabels" . | nindent 4 }}
    app.kubernetes.io/component: {{ $embedded | ternary "embedded" "web" }}
  ports:
    - name: http
      port: {{ .Values.service.port }}
      targetPort: http
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "fairwatch.fullname" . }}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fairwatch.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  # Metrics matter most from a pod that is not ready.
  publishNotReadyAddresses: true
  selector:
    {{- include "fairwatch.selectorLabels" . | nindent 4 }}
  ports:
    - name: metrics
      port: {{ .Values.listen.metricsPort }}
      targetPort: metrics
