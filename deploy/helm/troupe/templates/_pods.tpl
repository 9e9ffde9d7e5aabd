{{/* What every pod's spec has. Takes (list $ component). */}}
{{- define "troupe.pod" -}}
{{- $root := first . -}}
{{- $values := get $root.Values (last .) -}}
automountServiceAccountToken: false
{{- /* A Service named "troupe" would otherwise set TROUPE_PORT to a URL. */}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  fsGroupChangePolicy: OnRootMismatch
{{- if and $root.Values.sandboxes.enabled (eq (last .) "workers") }}
  {{- /* Bubblewrap makes namespaces and mounts, which both default profiles refuse. */}}
  seccompProfile: {{ toJson $root.Values.sandboxes.seccompProfile }}
  appArmorProfile: { type: Unconfined }
hostUsers: false
{{- with $root.Values.sandboxes.runtimeClassName }}
runtimeClassName: {{ quote . }}
{{- end }}
{{- else }}
  seccompProfile: { type: RuntimeDefault }
{{- end }}
topologySpreadConstraints:
  {{- range $key := list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
  - topologyKey: {{ $key }}
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "troupe.selector" $ | nindent 8 }}
  {{- end }}
{{- range $field, $value := set (pick $values "nodeSelector" "tolerations" "affinity") "imagePullSecrets" $root.Values.image.pullSecrets }}
{{- if $value }}
{{ $field }}: {{- toYaml $value | nindent 2 }}
{{- end }}
{{- end }}
{{- end -}}

{{/* What every container has. Takes the component's values. */}}
{{- define "troupe.container" -}}
resources: {{- toYaml .resources | nindent 2 }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end -}}

{{/* A variable from the release's Secret, without which the pod does not start. Takes (list $ key). */}}
{{- define "troupe.secretEnv" -}}
- name: {{ last . }}
  valueFrom:
    secretKeyRef: { name: {{ (first .).Values.secretName | quote }}, key: {{ last . }} }
{{- end -}}

{{/* Takes the component's storage values. */}}
{{- define "troupe.dataClaim" -}}
- metadata: { name: data }
  spec:
    accessModes: [ReadWriteOnce]
    {{- with .className }}
    storageClassName: {{ quote . }}
    {{- end }}
    resources:
      requests: { storage: {{ quote .size }} }
{{- end -}}

{{/* Takes (list $ component). */}}
{{- define "troupe.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "troupe.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "troupe.selector" . | nindent 6 }}
{{- end -}}
