{{- include "covary.generate" . -}}
{{- with .Values.generated.ca }}
---
apiVersion: v1
kind: Secret
{{ include "covary.metadata" (list $ "-ca") }}
type: kubernetes.io/tls
data:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.generated.tls }}
---
apiVersion: v1
kind: Secret
{{ include "covary.metadata" (list $ "-tls") }}
  annotations:
    covary/issued-for: {{ $.Values.generated.request | quote }}
type: kubernetes.io/tls
data:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.generated.tokens }}
---
apiVersion: v1
kind: Secret
{{ include "covary.metadata" (list $ "-tokens") }}
type: Opaque
data:
  {{- toYaml . | nindent 2 }}
{{- end }}
