apiVersion: v1
kind: Service
metadata:
  name: {{ include "goalpost.name" . }}-metrics
  labels:
    {{- include "goalpost.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "goalpost.selector" . | nindent 4 }}
  ports:
    - { name: operations, port: 7421, targetPort: operations }
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "goalpost.name" . }}
  labels:
    {{- include "goalpost.labels" . | nindent 4 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  # The alert rules look for job="goalpost".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "goalpost.selector" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - { port: operations, interval: {{ .Values.serviceMonitor.interval }} }
{{- end }}
