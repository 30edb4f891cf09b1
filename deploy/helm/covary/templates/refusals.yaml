{{- /* Values that the schema admits one by one, but that do not work together. */ -}}
{{- with .Values -}}
{{- $redis := .state.redis -}}
{{- if and (gt (int .replicas) 1) (not $redis.url) -}}
{{- fail "more than one replica needs shared state: set state.redis.url" -}}
{{- end -}}
{{- $host := `([\w.-]+|\[[0-9a-fA-F:]+\])(:\d+)?` -}}
{{- $direct := printf `^rediss?://([\w.-]+@)?%s(/\d+)?$` $host -}}
{{- $sentinel := printf `^rediss?\+sentinel://([\w.-]+@)?%s(,%s)*/[\w.-]+(/\d+)?(\?sentinel_login=true)?$` $host $host -}}
{{- if and $redis.url (not (or (regexMatch $direct $redis.url) (regexMatch $sentinel $redis.url))) -}}
{{- fail "state.redis.url has the form redis://USER@HOST:PORT/DATABASE or redis+sentinel://USER@HOST:PORT,HOST:PORT/NAME/DATABASE; its password goes in state.redis.passwordSecret" -}}
{{- end -}}
{{- if and $redis.caSecret (not (hasPrefix "rediss" $redis.url)) -}}
{{- fail "state.redis.caSecret needs a rediss:// URL" -}}
{{- end -}}
{{- if and (gt (int .replicas) 1) .autoscaling.enabled -}}
{{- if gt (int .replicas) (int .autoscaling.maxReplicas) -}}
{{- fail "replicas is above autoscaling.maxReplicas: raise that" -}}
{{- end -}}
{{- if not (dig "requests" "cpu" "" .resources) -}}
{{- fail "autoscaling needs resources.requests.cpu" -}}
{{- end -}}
{{- end -}}
{{- if and .models.configMaps .models.volume -}}
{{- fail "set models.configMaps or models.volume, not both" -}}
{{- end -}}
{{- if eq (int .server.port) (int .server.metricsPort) -}}
{{- fail "server.port and server.metricsPort must differ" -}}
{{- end -}}
{{- if and (not .tls.enabled) (or .tls.clientCASecret .tls.existingSecret) -}}
{{- fail "tls.existingSecret and tls.clientCASecret need tls.enabled" -}}
{{- end -}}
{{- if and (not .tls.enabled) (ne .service.type "ClusterIP") -}}
{{- fail "tokens would leave the cluster unencrypted: keep tls.enabled, or service.type ClusterIP" -}}
{{- end -}}
{{- if and (not .auth.existingSecret) (not (compact (values .auth.tokens))) -}}
{{- fail "auth.tokens is empty: name a token, or set auth.existingSecret" -}}
{{- end -}}
{{- if (.bridge).enabled -}}
{{- if not .bridge.configSecret -}}
{{- fail "the bridge needs bridge.configSecret" -}}
{{- end -}}
{{- if not (or .auth.existingSecret (has "score" (get .auth.tokens .bridge.tokenKey | default list))) -}}
{{- fail "bridge.tokenKey must name one of auth.tokens that has the score right" -}}
{{- end -}}
{{- if and .tls.clientCASecret (not .bridge.clientCertSecret) -}}
{{- fail "with tls.clientCASecret, the bridge needs a certificate: set bridge.clientCertSecret" -}}
{{- end -}}
{{- if and .networkPolicy.enabled (not .bridge.egress) -}}
{{- fail "the NetworkPolicy would keep the bridge from its OPC UA server: set bridge.egress" -}}
{{- end -}}
{{- end -}}
{{- if (.retrain).enabled -}}
{{- if not (and .retrain.image.repository .retrain.data .retrain.jobs) -}}
{{- fail "retraining needs retrain.image.repository (built with ALL_COMMANDS=true), retrain.data and retrain.jobs" -}}
{{- end -}}
{{- $writable := omit .models.volume "configMap" "secret" "projected" "image" "emptyDir" "ephemeral" -}}
{{- if or (not $writable) (values $writable | first).readOnly -}}
{{- fail "retraining needs a models.volume that its pods can share with the server, and write to" -}}
{{- end -}}
{{- end -}}
{{- if .serviceMonitor.enabled -}}
{{- if not (or .auth.existingSecret (has "read" (get .auth.tokens .serviceMonitor.tokenKey | default list))) -}}
{{- fail "serviceMonitor.tokenKey must name one of auth.tokens that has the read right" -}}
{{- end -}}
{{- if and .tls.clientCASecret (not .serviceMonitor.clientCertSecret) -}}
{{- fail "with tls.clientCASecret, Prometheus needs a certificate: set serviceMonitor.clientCertSecret" -}}
{{- end -}}
{{- end -}}
{{- end -}}
