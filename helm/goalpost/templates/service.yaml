apiVersion: v1
kind: Service
metadata:
  name: {{ include "goalpost.name" . }}
  labels: {{- include "goalpost.labels" . | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "goalpost.selector" . | nindent 4 }}
    app.kubernetes.io/component: gateway
  ports:
    - { name: http, port: {{ .Values.service.port }}, targetPort: http }
