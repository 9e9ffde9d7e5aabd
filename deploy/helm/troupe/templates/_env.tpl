{{/* The environment of actors and workers. */}}
{{- define "troupe.nodeEnv" -}}
{{- $name := include "troupe.name" . -}}
{{- $own := dict "TROUPE_HOST" "0.0.0.0" "TROUPE_PORT" "7700" "TROUPE_DRAIN_TIMEOUT" (printf "%ds" (int .Values.drainSeconds)) -}}
{{- $secret := list -}}
{{- if .Values.jwks.url -}}
  {{- with .Values.jwks -}}
  {{- $own = merge $own (dict "TROUPE_JWKS_URL" .url "TROUPE_JWT_ISSUER" .issuer "TROUPE_JWT_AUDIENCE" .audience) -}}
  {{- end -}}
{{- else -}}
  {{- $secret = append $secret "TROUPE_JWT_SECRET" -}}
{{- end -}}
{{- if eq .Values.store "redis" -}}
  {{- $secret = append $secret (ternary "REDIS_PASSWORD" "REDIS_URL" .Values.redis.enabled) -}}
{{- else if .Values.redis.enabled -}}
  {{- fail "redis.enabled cannot be set with store: postgres." -}}
{{- else -}}
  {{- $secret = append $secret "TROUPE_POSTGRES_URL" -}}
{{- end -}}
{{- $secret = append $secret (ternary "NATS_PASSWORD" "NATS_URL" .Values.nats.enabled) -}}
{{- if .Values.redis.enabled -}}
  {{- $_ := set $own "REDIS_URL" (printf "redis://:$(REDIS_PASSWORD)@%s-redis:6379" $name) -}}
{{- end -}}
{{- if .Values.nats.enabled -}}
  {{- $_ := set $own "NATS_URL" (printf "nats://troupe:$(NATS_PASSWORD)@%s-nats:4222" $name) -}}
{{- end -}}
{{- range $key := keys .Values.env -}}
  {{- if or (hasKey $own $key) (has $key $secret) -}}
    {{- fail (printf "env.%s cannot be set: the chart takes it from the Secret or from another value." $key) -}}
  {{- end -}}
{{- end -}}
{{- /* Secrets come first, because $(NAME) refers only to what is above it. */ -}}
{{- range $key := $secret }}
{{ include "troupe.secretEnv" (list $ $key) }}
{{- end }}
{{- range $key, $value := merge $own .Values.env }}
- { name: {{ quote $key }}, value: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }} }
{{- end }}
{{- end -}}
