{{- define "troupe.monitoringMetadata" -}}
{{- $metadata := include "troupe.metadata" (list (first .) (index . 1)) | fromYaml -}}
{{- $_ := merge $metadata.labels (first .).Values.monitoring.labels (last .) -}}
{{- toYaml $metadata -}}
{{- end -}}

{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "troupe.monitoringMetadata" (list . "nodes" dict) | nindent 2 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: troupe
      app.kubernetes.io/instance: {{ quote .Release.Name }}
    matchExpressions:
      - { key: app.kubernetes.io/component, operator: In, values: [actors, workers] }
  podMetricsEndpoints:
    - { port: http, path: /metrics }
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "troupe.monitoringMetadata" (list . "alerts" dict) | nindent 2 }}
{{- $rules := .Files.Get "files/alerts.yaml" | fromYaml }}
{{- range (first $rules.groups).rules }}
{{- $_ := set . "expr" (replace "{}" (printf "{namespace=%q}" $.Release.Namespace) .expr) }}
{{- $_ := set .labels "namespace" $.Release.Namespace }}
{{- end }}
spec: {{- toYaml $rules | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "troupe.monitoringMetadata" (list . "dashboard" (dict "grafana_dashboard" "1")) | nindent 2 }}
data:
  troupe.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
