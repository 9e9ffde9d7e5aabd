{{- define "troupe.natsPasswordVariable" -}}
PASSWORD_{{ upper . | replace "-" "_" }}
{{- end -}}

{{- define "troupe.natsSubjects" -}}
{{- $namespace := (first .).Values.env.TROUPE_NAMESPACE | default "troupe" -}}
{{- with last . -}}
"{{ $namespace }}.in.{{ include "troupe.subjectToken" .tenant }}.{{ include "troupe.subjectToken" .role }}.>"
{{- end -}}
{{- end -}}

{{/*
Permissions alone would not confine an integration: NATS does not check the reply subject of a publish, and
JetStream answers wherever it points. In an account of its own, both its replies and its inbox stay there.
*/}}
{{- define "troupe.natsConfig" -}}
{{- $name := printf "%s-nats" (include "troupe.name" .) -}}
server_name: $SERVER_NAME
listen: "0.0.0.0:4222"
http: "0.0.0.0:8222"
lame_duck_grace_period: "5s"
lame_duck_duration: "30s"

jetstream {
  store_dir: "/data"
  sync_interval: always
}
{{- if gt (int .Values.nats.replicas) 1 }}

cluster {
  name: "{{ $name }}"
  listen: "0.0.0.0:6222"
  no_advertise: true
  authorization { user: "route", password: $PASSWORD_TROUPE }
  routes: [
    {{- range until (int .Values.nats.replicas) }}
    $ROUTE_{{ . }}
    {{- end }}
  ]
}
{{- end }}

accounts {
  troupe {
    jetstream: enabled
    users: [{ user: "troupe", password: $PASSWORD_TROUPE }]
    exports: [
      {{- range $user, $integration := .Values.nats.integrations }}
      { service: {{ include "troupe.natsSubjects" (list $ $integration) }}, accounts: ["{{ $user }}"] }
      {{- end }}
    ]
  }
  {{- range $user, $integration := .Values.nats.integrations }}
  {{- $subjects := include "troupe.natsSubjects" (list $ $integration) }}
  "{{ $user }}" {
    imports: [{ service: { account: "troupe", subject: {{ $subjects }} } }]
    users: [{
      user: "{{ $user }}"
      password: ${{ include "troupe.natsPasswordVariable" $user }}
      permissions: { publish: [{{ $subjects }}], subscribe: ["_INBOX.>"] }
    }]
  }
  {{- end }}
}
{{- end -}}
