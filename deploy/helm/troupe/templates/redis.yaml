{{- if .Values.redis.enabled }}
{{- $part := list . "redis" }}
apiVersion: v1
kind: Service
metadata: {{- include "troupe.metadata" $part | nindent 2 }}
spec:
  selector: {{- include "troupe.selector" $part | nindent 4 }}
  ports:
    - { name: redis, port: 6379 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "troupe.metadata" $part | nindent 2 }}
spec:
  serviceName: {{ include "troupe.name" . }}-redis
  replicas: 1
  selector:
    matchLabels: {{- include "troupe.selector" $part | nindent 6 }}
  template:
    metadata:
      labels: {{- include "troupe.selector" $part | nindent 8 }}
    spec:
      {{- include "troupe.pod" $part | nindent 6 }}
      containers:
        - name: redis
          image: {{ quote .Values.redis.image }}
          command: [redis-server]
          args: [
            --appendonly, "yes",
            --appendfsync, always,
            --maxmemory-policy, noeviction,
            --maxmemory, {{ quote .Values.redis.maxMemory }},
            --save, "",
            --requirepass, "$(REDIS_PASSWORD)",
          ]
          workingDir: /data
          {{- include "troupe.container" .Values.redis | nindent 10 }}
          env:
            {{- include "troupe.secretEnv" (list . "REDIS_PASSWORD") | nindent 12 }}
            - { name: REDISCLI_AUTH, value: "$(REDIS_PASSWORD)" }
          ports:
            - { name: redis, containerPort: 6379 }
          {{- /* The port is open while a long log loads, so that Redis is not killed for it. */}}
          livenessProbe:
            tcpSocket: { port: redis }
            failureThreshold: 6
          readinessProbe:
            exec: { command: [redis-cli, -e, ping] }
            periodSeconds: 2
            timeoutSeconds: 5
          volumeMounts:
            - { name: data, mountPath: /data }
  volumeClaimTemplates: {{- include "troupe.dataClaim" .Values.redis.storage | nindent 4 }}
{{- end }}
