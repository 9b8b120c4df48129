{{/* Short enough to take a component's name after it. */}}
{{- define "goalpost.name" -}}
{{- ternary .Release.Name (printf "%s-goalpost" .Release.Name) (contains "goalpost" .Release.Name) | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "goalpost.selector" -}}
app.kubernetes.io/name: goalpost
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "goalpost.labels" -}}
{{ include "goalpost.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes a list: the root, a variable's name, and a key of the Secret. */}}
{{- define "goalpost.secret" -}}
- name: {{ index . 1 }}
  valueFrom:
    secretKeyRef:
      name: {{ (index . 0).Values.secrets.name | quote }}
      key: {{ index . 2 | quote }}
{{- end }}

{{/* What every pod's spec has. It meets the restricted pod security standard. */}}
{{- define "goalpost.pod" -}}
automountServiceAccountToken: false
# Service links would add GOALPOST_* variables that are not settings.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
{{- $optional := pick .Values "serviceAccountName" "volumes" "nodeSelector" "tolerations" "affinity" }}
{{- range $key, $value := set $optional "imagePullSecrets" .Values.image.pullSecrets }}
{{- if $value }}
{{ toYaml (dict $key $value) }}
{{- end }}
{{- end }}
{{- end }}

{{/* What every container has. It ends inside `env`, so that more variables can follow. */}}
{{- define "goalpost.container" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- with .Values.volumeMounts }}
volumeMounts: {{- toYaml . | nindent 2 }}
{{- end }}
env:
  {{- include "goalpost.secret" (list . "GOALPOST_DATABASE_URL" .Values.secrets.databaseUrlKey) | nindent 2 }}
  - { name: GOALPOST_LOG_FORMAT, value: json }
  - { name: GOALPOST_LOG_LEVEL, value: {{ .Values.logLevel | quote }} }
  {{- with .Values.env }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{- define "goalpost.env.gateway" -}}
{{ include "goalpost.secret" (list . "GOALPOST_ADMIN_TOKEN" .Values.secrets.adminTokenKey) }}
- { name: GOALPOST_LISTEN, value: "0.0.0.0:7420" }
- { name: GOALPOST_DRAIN_MS, value: {{ mul .Values.gateway.drainSeconds 1000 | quote }} }
{{- end }}

{{- define "goalpost.env.driver" }}{{ end }}

{{- define "goalpost.env.verifier" -}}
{{ include "goalpost.secret" (list . "GOALPOST_VERIFIER_API_KEY" .Values.secrets.verifierApiKeyKey) }}
      optional: true
- { name: GOALPOST_VERIFIER_DRAIN, value: "{{ max 1 (sub .Values.terminationGracePeriodSeconds 15) }}s" }
{{- with .Values.verifier.url }}
- { name: GOALPOST_VERIFIER_URL, value: {{ quote . }} }
- { name: GOALPOST_VERIFIER_MODEL, value: {{ required "verifier.url needs verifier.model" $.Values.verifier.model | quote }} }
{{- end }}
{{- end }}
