apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "goalpost.name" . }}-migrate
  labels: {{- include "goalpost.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 4
  template:
    metadata:
      labels:
        {{- include "goalpost.labels" . | nindent 8 }}
        app.kubernetes.io/component: migrate
    spec:
      {{- include "goalpost.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: migrate
          args: [migrate{{ with .Values.migrate.partitions }}, --partitions, {{ quote . }}{{ end }}]
          resources: {{- toYaml .Values.migrate.resources | nindent 12 }}
          {{- include "goalpost.container" . | nindent 10 }}
