apiVersion: v1
kind: Service
metadata: {{- include "troupe.metadata" (list . "api") | nindent 2 }}
spec:
  selector: {{- include "troupe.selector" (list . "actors") | nindent 4 }}
  ports:
    - { name: http, port: 7700, targetPort: http }
{{- with .Values.ingress }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "troupe.metadata" (list $ "api") | nindent 2 }}
  annotations: {{- toYaml .annotations | nindent 4 }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecretName }}
  tls:
    - { hosts: [{{ quote .host }}], secretName: {{ quote .tlsSecretName }} }
  {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          {{- range .paths }}
          - path: {{ quote . }}
            pathType: Prefix
            backend:
              service: { name: {{ include "troupe.name" $ }}-api, port: { name: http } }
          {{- end }}
{{- end }}
{{- end }}
