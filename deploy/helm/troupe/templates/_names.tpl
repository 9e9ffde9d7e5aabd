{{/* Short enough that a StatefulSet's revision label, which adds to it, stays within 63 characters. */}}
{{- define "troupe.name" -}}
{{- $name := ternary .Release.Name (printf "%s-troupe" .Release.Name) (contains "troupe" .Release.Name) -}}
{{- if gt (len $name) 44 -}}
{{- printf "%s-%s" (trunc 37 $name) (sha256sum $name | trunc 6) -}}
{{- else -}}
{{- $name -}}
{{- end -}}
{{- end -}}

{{/* This and the next take (list $ component). */}}
{{- define "troupe.selector" -}}
app.kubernetes.io/name: troupe
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "troupe.metadata" -}}
{{- $root := first . -}}
name: {{ include "troupe.name" $root }}-{{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "troupe.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ $root.Release.Service }}
  helm.sh/chart: {{ $root.Chart.Name }}-{{ $root.Chart.Version | replace "+" "_" }}
{{- end -}}

{{/* Text as one token of a NATS subject: percent-encoded as by encodeURIComponent, and dots and stars too. */}}
{{- define "troupe.subjectToken" -}}
{{- urlquery . | replace "+" "%20" | replace "." "%2E" | replace "%21" "!" | replace "%27" "'" | replace "%28" "(" | replace "%29" ")" -}}
{{- end -}}
