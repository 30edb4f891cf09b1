{{- if not .Values.state.redis.url -}}
{{- /* Unlike a Deployment, a StatefulSet starts no second writer while the first stops, even after an eviction. */ -}}
apiVersion: apps/v1
kind: StatefulSet
{{ include "covary.metadata" (list . "") }}
spec:
  replicas: {{ int .Values.replicas }}
  serviceName: {{ include "covary.name" . }}-metrics
  {{- /* The default policy would not replace a pod that never became ready, so a bad upgrade could not be rolled back. */}}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "covary.selector" . | nindent 6 }}
  template:
    {{- include "covary.pod" . | nindent 4 }}
{{- if not .Values.state.volume.existingClaim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
{{ include "covary.metadata" (list . "-state") }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.state.volume.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ .Values.state.volume.size }}
{{- end }}
{{- end }}
