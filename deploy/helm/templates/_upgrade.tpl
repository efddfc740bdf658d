{{/*
Refuse an upgrade that loses a variable or a file of the running release, unless `drop` names it.
Helm forgets every value that is not given again, and what is left may well start: on an empty
SQLite file in place of PostgreSQL, or with nobody to alert. `lookup` finds nothing under
`helm template`.
*/}}
{{- define "fairwatch.keepSettings" -}}
{{- $fullname := include "fairwatch.fullname" . }}
{{- $before := list }}
{{- range $suffix := list "" "-subscriber" "-verifier" "-monitor" "-web" }}
{{- $deployment := lookup "apps/v1" "Deployment" $.Release.Namespace (print $fullname $suffix) }}
{{- if eq (dig "metadata" "labels" "app.kubernetes.io/instance" "" $deployment) $.Release.Name }}
{{- range $deployment.spec.template.spec.containers }}
{{- range .env }}
{{- if hasPrefix "FAIRWATCH_" .name }}
{{- $before = append $before .name }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- range $name, $text := (lookup "v1" "ConfigMap" .Release.Namespace $fullname).data }}
{{- if ne $text (include "fairwatch.emptyConfig" $) }}
{{- $before = append $before $name }}
{{- end }}
{{- end }}

{{- $after := concat (.Values.drop | default list) (keys (.Values.files | default dict)) }}
{{- range $name, $text := dict "fairwatch.toml" .Values.config "idl.json" .Values.idl }}
{{- if $text }}
{{- $after = append $after $name }}
{{- end }}
{{- end }}
{{- range $component := include "fairwatch.components" . | splitList " " }}
{{- range include "fairwatch.env" (dict "root" $ "component" $component) | fromYamlArray }}
{{- $after = append $after .name }}
{{- end }}
{{- end }}

{{- $lost := list }}
{{- range $before | uniq | sortAlpha }}
{{- if not (has . $after) }}
{{- $lost = append $lost . }}
{{- end }}
{{- end }}
{{- if $lost }}
{{- fail (printf "This upgrade would lose %s. To keep the release's values, add --reuse-values. If you mean it, add --set 'drop={%s}'." (join ", " $lost) (join "," $lost)) }}
{{- end }}
{{- end }}

{{- define "fairwatch.emptyConfig" }}version = 1
{{ end }}
