{{/*
Puts the generated secrets in .Values.generated, once for all templates, in base64 as a Secret holds them.
Whatever the cluster already has is kept.
*/}}
{{- define "covary.generate" -}}
{{- if not (hasKey .Values "generated") -}}
{{- $_ := set .Values "generated" dict -}}
{{- if and .Values.tls.enabled (not .Values.tls.existingSecret) }}{{ include "covary.generateTLS" . }}{{ end -}}
{{- if not .Values.auth.existingSecret }}{{ include "covary.generateTokens" . }}{{ end -}}
{{- end -}}
{{- end -}}

{{/* The authority is kept apart, so that a certificate can be issued again without a change to any caller. */}}
{{- define "covary.generateTLS" -}}
{{- $name := include "covary.name" . -}}
{{- $host := include "covary.host" . -}}
{{- $days := int .Values.tls.days -}}
{{- $ca := (lookup "v1" "Secret" .Release.Namespace (printf "%s-ca" $name)).data -}}
{{- if not $ca -}}
{{- $new := genCA (printf "%s authority" $name) (int (max $days 7300)) -}}
{{- $ca = dict "tls.crt" (b64enc $new.Cert) "tls.key" (b64enc $new.Key) -}}
{{- end -}}
{{- $names := list $name (trimSuffix ".svc" $host) $host (printf "%s.cluster.local" $host) "localhost" -}}
{{- $names = concat $names .Values.tls.extraNames -}}
{{- $addresses := prepend .Values.tls.extraAddresses "127.0.0.1" -}}
{{- $request := list $names $addresses $days (get $ca "tls.crt") | toJson | sha256sum -}}
{{- $old := lookup "v1" "Secret" .Release.Namespace (printf "%s-tls" $name) -}}
{{- $tls := $old.data -}}
{{- if ne $request (dig "metadata" "annotations" "covary/issued-for" "" $old) -}}
{{- $new := genSignedCert $name $addresses $names $days (buildCustomCert (get $ca "tls.crt") (get $ca "tls.key")) -}}
{{- $tls = dict "tls.crt" (b64enc $new.Cert) "tls.key" (b64enc $new.Key) "ca.crt" (get $ca "tls.crt") -}}
{{- end -}}
{{- $_ := merge .Values.generated (dict "ca" $ca "tls" $tls "request" $request) -}}
{{- end -}}

{{/* Each token under its own name, for callers, and all of them under `tokens`, for the server. */}}
{{- define "covary.generateTokens" -}}
{{- $old := (lookup "v1" "Secret" .Release.Namespace (printf "%s-tokens" (include "covary.name" .))).data | default dict -}}
{{- $data := dict -}}
{{- $lines := "" -}}
{{- range $name, $rights := .Values.auth.tokens -}}
{{- if $rights -}}
{{- $token := get $old $name | default (randAlphaNum 40 | b64enc) -}}
{{- $_ := set $data $name $token -}}
{{- $lines = printf "%s%s %s %s\n" $lines $name (join "," $rights) (b64dec $token) -}}
{{- end -}}
{{- end -}}
{{- $_ := set .Values.generated "tokens" (set $data "tokens" (b64enc $lines)) -}}
{{- end -}}
