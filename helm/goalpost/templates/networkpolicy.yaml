{{- with .Values.networkPolicy }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "goalpost.name" $ }}
  labels: {{- include "goalpost.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "goalpost.selector" $ | nindent 6 }}
  policyTypes: [Ingress{{ if .egress }}, Egress{{ end }}]
  # The services reach each other only through NATS, and only a gateway has a port named http.
  ingress:
    - ports: [{ port: http }]
      from: {{- toYaml .apiFrom | nindent 8 }}
    {{- with .metricsFrom }}
    - ports: [{ port: operations }]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
  {{- with .egress }}
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
