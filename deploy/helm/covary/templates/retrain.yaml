{{- if (.Values.retrain).enabled -}}
{{- $retrain := .Values.retrain -}}
{{- $selector := merge (dict "app.kubernetes.io/name" "covary-retrain") (include "covary.selector" . | fromYaml) -}}
{{- /* The shared templates read their settings from a root, so they get one with the job's image and affinity. */ -}}
{{- $v := deepCopy (pick .Values "image" "podSecurityContext" "nodeSelector" "tolerations" "affinity" "priorityClassName") -}}
{{- $_ := set $v "affinity" (pick $v.affinity "nodeAffinity") -}}
{{- if $retrain.besideServer -}}
{{- $term := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchLabels" (include "covary.selector" . | fromYaml)) -}}
{{- $_ := set $v.affinity "podAffinity" (dict "requiredDuringSchedulingIgnoredDuringExecution" (list $term)) -}}
{{- end -}}
{{- $_ := set $v "image" (merge (pick $v.image "pullPolicy" "pullSecrets") $retrain.image) -}}
{{- $own := dict "Values" $v "Chart" .Chart -}}
{{- range $name, $job := $retrain.jobs }}
{{- $suffix := printf "-retrain-%s" $name }}
{{- if gt (len (print (include "covary.name" $) $suffix)) 52 }}
{{- fail (printf "a CronJob's name has at most 52 characters: shorten retrain.jobs.%s, and give the model's name as its `model`" $name) }}
{{- end }}
---
apiVersion: batch/v1
kind: CronJob
{{ include "covary.metadata" (list $ $suffix) }}
spec:
  schedule: {{ $job.schedule | default $retrain.schedule | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0  # the same files would fail the same way
      activeDeadlineSeconds: {{ int $retrain.deadline }}
      template:
        metadata:
          labels:
            {{- toYaml $selector | nindent 12 }}
        spec:
          {{- include "covary.podSettings" $own | nindent 10 }}
          restartPolicy: Never
          containers:
            - name: retrain
              {{- include "covary.containerSettings" $own | nindent 14 }}
              args:
                - retrain
                - {{ printf "/models/%s" ($job.model | default $name) | quote }}
                {{- range $job.files }}
                - {{ printf "/data/%s" . | quote }}
                {{- end }}
                - --operator=cronjob/{{ include "covary.name" $ }}{{ $suffix }}
                {{- range $job.options }}
                - {{ quote . }}
                {{- end }}
              resources:
                {{- toYaml $retrain.resources | nindent 16 }}
              volumeMounts:
                - {name: tmp, mountPath: /tmp}
                - {name: models, mountPath: /models}
                - {name: data, mountPath: /data, readOnly: true}
          volumes:
            - name: tmp
              emptyDir: {sizeLimit: 1Gi}
            - name: models
              {{- toYaml $.Values.models.volume | nindent 14 }}
            - name: data
              {{- toYaml $retrain.data | nindent 14 }}
{{- end }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "covary.metadata" (list . "-retrain") }}
spec:
  podSelector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  policyTypes: [Ingress, Egress]  # it needs only its volumes
{{- end }}
{{- end }}
