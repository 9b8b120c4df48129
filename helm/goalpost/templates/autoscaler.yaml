{{- with .Values.verifier.autoscaling }}
{{- if .enabled }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ include "goalpost.name" $ }}-verifier
  labels: {{- include "goalpost.labels" $ | nindent 4 }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ include "goalpost.name" $ }}-verifier
  minReplicas: {{ .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    - type: External
      external:
        metric: { name: {{ quote .metric }} }
        target: { type: AverageValue, averageValue: {{ quote .backlogPerPod }} }
{{- end }}
{{- end }}
