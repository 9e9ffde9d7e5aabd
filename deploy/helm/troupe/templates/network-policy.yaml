{{- define "troupe.peer" -}}
podSelector:
  matchLabels: {{- include "troupe.selector" . | nindent 4 }}
{{- end -}}

{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- $policy := . }}
{{- $peer := dict }}
{{- range list "actors" "workers" "redis" "nats" }}
{{- $_ := set $peer . (include "troupe.peer" (list $ .) | fromYaml) }}
{{- end }}
{{- $nodes := list $peer.actors $peer.workers }}
{{- /* For each component, who may reach each port. */}}
{{- $open := dict "actors" (dict "7700" (concat .apiFrom .metricsFrom)) "workers" (dict "7700" .metricsFrom) }}
{{- if $.Values.redis.enabled }}
{{- $_ := set $open "redis" (dict "6379" $nodes) }}
{{- end }}
{{- if $.Values.nats.enabled }}
{{- $_ := set $open "nats" (dict "4222" (concat $nodes .integrationsFrom) "6222" (list $peer.nats) "8222" .metricsFrom) }}
{{- end }}
{{- range $component, $ports := $open }}
{{- $limitEgress := and $policy.egress (has $component (list "actors" "workers")) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "troupe.metadata" (list $ $component) | nindent 2 }}
spec:
  {{- get $peer $component | toYaml | nindent 2 }}
  policyTypes: [Ingress{{ if $limitEgress }}, Egress{{ end }}]
  ingress:
    {{- range $port, $from := $ports }}
    {{- /* To Kubernetes, a rule with no peers means everyone. */}}
    {{- if $from }}
    - ports: [{ port: {{ $port }} }]
      from: {{- toYaml $from | nindent 8 }}
    {{- end }}
    {{- end }}
  {{- if $limitEgress }}
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    - to: {{- list $peer.redis $peer.nats | toYaml | nindent 8 }}
    {{- toYaml $policy.egress | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
