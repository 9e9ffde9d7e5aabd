{{- /* A stopping actor keeps serving until the Service has stopped sending it requests. */}}
{{- $unrouteSeconds := 5 }}
{{- $exitSeconds := 15 }}
{{- range $component, $roles := dict "actors" "api,actors" "workers" "workers" }}
{{- $values := get $.Values $component }}
{{- $part := list $ $component }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "troupe.metadata" $part | nindent 2 }}
spec:
  {{- if not $values.autoscaling.enabled }}
  replicas: {{ $values.replicas }}
  {{- end }}
  minReadySeconds: 5
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: {{- include "troupe.selector" $part | nindent 6 }}
  template:
    metadata:
      labels: {{- include "troupe.selector" $part | nindent 8 }}
      annotations:
        {{- $scrape := dict "prometheus.io/scrape" "true" "prometheus.io/port" "7700" }}
        {{- mergeOverwrite $scrape $values.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- include "troupe.pod" $part | nindent 6 }}
      serviceAccountName: {{ include "troupe.name" $ }}-nodes
      terminationGracePeriodSeconds: {{ add $unrouteSeconds $.Values.drainSeconds $exitSeconds }}
      containers:
        - name: troupe
          image: {{ printf "%s:%s" $.Values.image.repository ($.Values.image.tag | default $.Chart.AppVersion) | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args: [serve, {{ quote $.Values.app }}, --roles, {{ quote $roles }}]
          {{- include "troupe.container" $values | nindent 10 }}
            {{- if and $.Values.sandboxes.enabled (eq $component "workers") }}
            {{- /* The kernel lets a sandbox mount its own /proc only where no part of the container's is hidden. */}}
            procMount: Unmasked
            {{- end }}
          envFrom:
            - secretRef: { name: {{ quote $.Values.secretName }} }
          env: {{- include "troupe.nodeEnv" $ | trim | nindent 12 }}
          ports:
            - { name: http, containerPort: 7700 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 3
            timeoutSeconds: 3
          {{- if eq $component "actors" }}
          lifecycle:
            preStop:
              exec: { command: [sleep, {{ quote $unrouteSeconds }}] }
          {{- end }}
          volumeMounts:
            - { name: scratch, mountPath: /tmp }
            {{- with $.Values.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - { name: scratch, emptyDir: {} }
        {{- with $.Values.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
---
{{ include "troupe.disruptionBudget" $part }}
{{- with $values.autoscaling }}
{{- if .enabled }}
{{- if gt (int .minReplicas) (int .maxReplicas) }}
{{- fail (printf "%s.autoscaling.minReplicas is above maxReplicas." $component) }}
{{- end }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "troupe.metadata" $part | nindent 2 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: {{ include "troupe.name" $ }}-{{ $component }} }
  minReplicas: {{ .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: {{ .cpuPercent }} }
    {{- with .metrics }}{{ toYaml . | nindent 4 }}{{ end }}
  behavior:
    scaleDown:
      policies:
        - { type: Pods, value: 1, periodSeconds: 60 }
{{- end }}
{{- end }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "troupe.metadata" (list . "nodes") | nindent 2 }}
  annotations: {{- toYaml .Values.serviceAccount.annotations | nindent 4 }}
