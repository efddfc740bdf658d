{{- $scaling := .Values.verifier.autoscaling }}
{{- if and (eq .Values.mode "distributed") $scaling.enabled }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ include "fairwatch.fullname" . }}-verifier
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fairwatch.labels" . | nindent 4 }}
    app.kubernetes.io/component: verifier
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ include "fairwatch.fullname" . }}-verifier
  minReplicas: {{ $scaling.minReplicas }}
  maxReplicas: {{ $scaling.maxReplicas }}
  # Every change rebalances the consumer group, so changes are kept rare.
  behavior:
    scaleUp:
      stabilizationWindowSeconds: 60
    scaleDown:
      stabilizationWindowSeconds: 600
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: {{ $scaling.targetCPUUtilizationPercentage }}
    {{- with $scaling.extraMetrics }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
