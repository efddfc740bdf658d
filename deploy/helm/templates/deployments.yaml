{{- include "fairwatch.validate" . }}
{{- $fullname := include "fairwatch.fullname" . }}
{{- range $component := include "fairwatch.components" . | splitList " " }}
{{- $own := get $.Values $component }}
{{- $embedded := eq $component "embedded" }}
{{- $kafkaTls := and $.Values.kafka.tls.existingSecret (has $component (list "subscriber" "verifier")) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $fullname }}{{ if not $embedded }}-{{ $component }}{{ end }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "fairwatch.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $component }}
spec:
  {{- if $embedded }}
  replicas: 1
  # The old pod must let go of the volume first.
  strategy:
    type: Recreate
  {{- else if not (dig "autoscaling" "enabled" false $own) }}
  replicas: {{ $own.replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "fairwatch.selectorLabels" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $component }}
  template:
    metadata:
      labels:
        {{- include "fairwatch.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $component }}
        {{- with $.Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        checksum/config: {{ list $.Values.config $.Values.idl $.Values.files $.Values.secrets | toJson | sha256sum | quote }}
        {{- with $.Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "fairwatch.serviceAccountName" $ | quote }}
      automountServiceAccountToken: false
      # A Service named fairwatch would otherwise add FAIRWATCH_* variables of its own.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        {{- toYaml $.Values.podSecurityContext | nindent 8 }}
      {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if not $embedded }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "fairwatch.selectorLabels" $ | nindent 14 }}
              app.kubernetes.io/component: {{ $component }}
      {{- end }}
      containers:
        - name: fairwatch
          image: {{ include "fairwatch.image" $ | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args: [run{{ if not $embedded }}, --role, {{ $component }}{{ end }}]
          env:
            {{- include "fairwatch.env" (dict "root" $ "component" $component) | trim | nindent 12 }}
          ports:
            - name: http
              containerPort: {{ $.Values.listen.port }}
            - name: metrics
              containerPort: {{ $.Values.listen.metricsPort }}
          # Nothing is served until the schema is migrated.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- toYaml $own.resources | nindent 12 }}
          securityContext:
            {{- toYaml $.Values.securityContext | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/fairwatch, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if $embedded }}
            - {name: data, mountPath: /data}
            {{- end }}
            {{- if $kafkaTls }}
            - {name: kafka-tls, mountPath: /etc/kafka-tls, readOnly: true}
            {{- end }}
            {{- with $.Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ $fullname }}
        - name: tmp
          emptyDir: {}
        {{- if $embedded }}
        - name: data
          {{- if $.Values.persistence.enabled }}
          persistentVolumeClaim:
            claimName: {{ $.Values.persistence.existingClaim | default $fullname | quote }}
          {{- else }}
          emptyDir: {}
          {{- end }}
        {{- end }}
        {{- if $kafkaTls }}
        - name: kafka-tls
          secret:
            secretName: {{ $.Values.kafka.tls.existingSecret | quote }}
        {{- end }}
        {{- with $.Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
