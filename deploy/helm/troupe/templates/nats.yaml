{{- if .Values.nats.enabled }}
{{- $part := list . "nats" }}
{{- $name := printf "%s-nats" (include "troupe.name" .) }}
{{- $config := include "troupe.natsConfig" . }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "troupe.metadata" $part | nindent 2 }}
data:
  nats.conf: |
    {{- $config | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "troupe.metadata" $part | nindent 2 }}
spec:
  selector: {{- include "troupe.selector" $part | nindent 4 }}
  ports:
    - { name: client, port: 4222 }
---
apiVersion: v1
kind: Service
metadata: {{- include "troupe.metadata" (list . "nats-peers") | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "troupe.selector" $part | nindent 4 }}
  ports:
    - { name: route, port: 6222 }
---
{{ include "troupe.disruptionBudget" $part }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "troupe.metadata" $part | nindent 2 }}
spec:
  serviceName: {{ $name }}-peers
  replicas: {{ .Values.nats.replicas }}
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels: {{- include "troupe.selector" $part | nindent 6 }}
  template:
    metadata:
      labels: {{- include "troupe.selector" $part | nindent 8 }}
      annotations:
        checksum/config: {{ sha256sum $config | quote }}
    spec:
      {{- include "troupe.pod" $part | nindent 6 }}
      terminationGracePeriodSeconds: 60
      containers:
        - name: nats
          image: {{ quote .Values.nats.image }}
          command: [nats-server, --config, /etc/nats/nats.conf]
          {{- include "troupe.container" .Values.nats | nindent 10 }}
          {{- /* NATS parses a variable as configuration, so each is quoted: 1e5 would be a number. */}}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
            - { name: SERVER_NAME, value: "'$(POD_NAME)'" }
            {{- include "troupe.secretEnv" (list . "NATS_PASSWORD") | nindent 12 }}
            - { name: PASSWORD_TROUPE, value: "'$(NATS_PASSWORD)'" }
            {{- range until (int .Values.nats.replicas) }}
            - { name: ROUTE_{{ . }}, value: "'nats://route:$(NATS_PASSWORD)@{{ $name }}-{{ . }}.{{ $name }}-peers:6222'" }
            {{- end }}
            {{- range $user, $integration := .Values.nats.integrations }}
            {{- $variable := include "troupe.natsPasswordVariable" $user }}
            - name: RAW_{{ $variable }}
              valueFrom:
                secretKeyRef: { name: {{ quote .password.secretName }}, key: {{ quote .password.key }} }
            - { name: {{ $variable }}, value: "'$(RAW_{{ $variable }})'" }
            {{- end }}
          ports:
            - { name: client, containerPort: 4222 }
            - { name: route, containerPort: 6222 }
            - { name: monitor, containerPort: 8222 }
          startupProbe:
            httpGet: { path: /healthz, port: monitor }
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: { path: "/healthz?js-enabled-only=true", port: monitor }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: "/healthz?js-server-only=true", port: monitor }
            timeoutSeconds: 5
          lifecycle:
            preStop:
              exec: { command: [nats-server, --signal, ldm=1] }
          volumeMounts:
            - { name: config, mountPath: /etc/nats }
            - { name: data, mountPath: /data }
      volumes:
        - name: config
          configMap: { name: {{ $name }} }
  volumeClaimTemplates: {{- include "troupe.dataClaim" .Values.nats.storage | nindent 4 }}
{{- else if .Values.nats.integrations }}
{{- fail "nats.integrations needs nats.enabled. On a NATS of your own, give each integration an account yourself." }}
{{- end }}
