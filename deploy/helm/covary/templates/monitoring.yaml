{{- $name := include "covary.name" . -}}
{{- with .Values.serviceMonitor }}{{ if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "covary.metadata" (list $ "") }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "covary.selector" $ | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: metrics
      interval: {{ .interval }}
      authorization:
        credentials: {name: {{ include "covary.tokensSecret" $ }}, key: {{ quote .tokenKey }}}
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ $name }}}
      {{- if $.Values.tls.enabled }}
      scheme: https
      tlsConfig:
        serverName: {{ .serverName | default (include "covary.host" $) | quote }}
        {{- with .caKey }}
        ca:
          secret: {name: {{ include "covary.tlsSecret" $ }}, key: {{ quote . }}}
        {{- end }}
        {{- with .clientCertSecret }}
        cert:
          secret: {name: {{ quote . }}, key: tls.crt}
        keySecret: {name: {{ quote . }}, key: tls.key}
        {{- end }}
      {{- end }}
{{- end }}{{ end }}

{{- with .Values.prometheusRule }}{{ if .enabled }}
{{- /* Each release's rules see only its own series. */}}
{{- $scope := printf "job=%q, namespace=%q" $name $.Release.Namespace }}
{{- $file := $.Files.Get "files/rules.yml" | replace `job="covary"` $scope | replace "docs/runbook.md" .runbookUrl | fromYaml }}
{{- $disabled := .disabled }}
{{- $unknown := .disabled }}
{{- range $group := $file.groups }}
{{- $kept := list }}
{{- range $group.rules }}
{{- $unknown = without $unknown .alert }}
{{- if not (has .alert $disabled) }}{{ $kept = append $kept . }}{{ end }}
{{- end }}
{{- $_ := set $group "rules" $kept }}
{{- end }}
{{- with $unknown }}{{ fail (printf "prometheusRule.disabled: there is no alert named %s" (first .)) }}{{ end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "covary.metadata" (list $ "") }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- toYaml $file | nindent 2 }}
{{- end }}{{ end }}

{{- with .Values.dashboard }}{{ if .enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "covary.metadata" (list $ "-dashboard") }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
data:
  covary.json: {{ $.Files.Get "files/dashboard.json" | toJson }}
{{- end }}{{ end }}
