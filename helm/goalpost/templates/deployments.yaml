{{- range $component := list "gateway" "driver" "verifier" }}
{{- $values := index $.Values $component }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "goalpost.name" $ }}-{{ $component }}
  labels:
    {{- include "goalpost.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $component }}
spec:
  {{- if not (dig "autoscaling" "enabled" false $values) }}
  replicas: {{ $values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels:
      {{- include "goalpost.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $component }}
  template:
    metadata:
      labels:
        {{- include "goalpost.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $component }}
      {{- with $.Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "goalpost.pod" $ | nindent 6 }}
      terminationGracePeriodSeconds: {{ $.Values.terminationGracePeriodSeconds }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "goalpost.selector" $ | nindent 14 }}
              app.kubernetes.io/component: {{ $component }}
      containers:
        - name: {{ $component }}
          args: [serve, {{ $component }}]
          {{- include "goalpost.container" $ | nindent 10 }}
            {{- include "goalpost.secret" (list $ "GOALPOST_NATS_URL" $.Values.secrets.natsUrlKey) | nindent 12 }}
            - { name: GOALPOST_OPERATIONS_LISTEN, value: "0.0.0.0:7421" }
            {{- with $.Values.tracing.endpoint }}
            - { name: OTEL_EXPORTER_OTLP_ENDPOINT, value: {{ quote . }} }
            - { name: OTEL_TRACES_SAMPLER, value: parentbased_traceidratio }
            - { name: OTEL_TRACES_SAMPLER_ARG, value: {{ quote $.Values.tracing.sampleRatio }} }
            {{- end }}
            {{- include (print "goalpost.env." $component) $ | nindent 12 }}
            {{- with $values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - { name: operations, containerPort: 7421 }
            {{- if eq $component "gateway" }}
            - { name: http, containerPort: 7420 }
            {{- end }}
          startupProbe:
            httpGet: { path: /healthz, port: operations }
            periodSeconds: 2
            failureThreshold: 30
          # Liveness asks nothing of Postgres or NATS: a restart would not bring them back.
          livenessProbe:
            httpGet: { path: /healthz, port: operations }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: operations }
            periodSeconds: 5
            timeoutSeconds: 3
          resources: {{- toYaml $values.resources | nindent 12 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "goalpost.name" $ }}-{{ $component }}
  labels: {{- include "goalpost.labels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "goalpost.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $component }}
{{- end }}
