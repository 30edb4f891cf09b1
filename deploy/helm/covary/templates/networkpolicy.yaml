{{- if .Values.networkPolicy.enabled -}}
{{- $policy := .Values.networkPolicy -}}
{{- $ingress := list -}}
{{- range $port, $peers := dict "grpc" $policy.grpcFrom "metrics" $policy.metricsFrom -}}
{{- /* A rule with no peers would admit everybody. */ -}}
{{- if $peers }}{{ $ingress = append $ingress (dict "from" $peers "ports" (list (dict "port" $port))) }}{{ end -}}
{{- end -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "covary.metadata" (list . "") }}
spec:
  podSelector:
    matchLabels:
      {{- include "covary.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- with $ingress }}
  ingress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with .Values.state.redis.url }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - ports: [{port: {{ regexFind `:\d+$` (urlParse .).host | trimPrefix ":" | default 6379 }}}]
      {{- with $policy.redisTo }}
      to:
        {{- toYaml . | nindent 8 }}
      {{- end }}
  {{- end }}
{{- end }}
