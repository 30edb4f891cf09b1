apiVersion: v1
kind: Service
{{ include "covary.metadata" (list . "") }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  {{- if ne .Values.service.type "ClusterIP" }}
  externalTrafficPolicy: Local  # keeps callers' addresses, for the NetworkPolicy
  {{- end }}
  selector:
    {{- include "covary.selector" . | nindent 4 }}
  ports:
    - name: grpc
      port: {{ int .Values.server.port }}
      targetPort: grpc
      appProtocol: {{ .Values.tls.enabled | ternary "tls" "grpc" }}
---
apiVersion: v1
kind: Service
{{ include "covary.metadata" (list . "-metrics") }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  publishNotReadyAddresses: true  # a pod whose models fail to load has to be able to say so
  selector:
    {{- include "covary.selector" . | nindent 4 }}
  ports:
    - name: metrics
      port: {{ int .Values.server.metricsPort }}
      targetPort: metrics
