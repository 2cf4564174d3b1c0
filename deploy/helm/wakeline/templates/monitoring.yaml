{{- $monitoring := .Values.monitoring }}
{{- if $monitoring.enabled }}
{{- range include "wakeline.services" . | fromJsonArray }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .fullname }}
  namespace: {{ $.Release.Namespace }}
  labels: {{ mergeOverwrite (include "wakeline.labels" (list $ .name) | fromYaml) $monitoring.labels | toJson }}
spec:
  selector:
    matchLabels:
      {{- include "wakeline.selector" (list $ .name) | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      path: /metrics
      # The rules and the dashboard tell the services apart by this label.
      relabelings: [{action: replace, targetLabel: job, replacement: wakeline-{{ .name }}}]
      {{- if $.Values.tls.enabled }}
      scheme: https
      tlsConfig:
        serverName: {{ .host }}
        ca:
          secret: {name: {{ .fullname }}-tls, key: ca.crt}
      {{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels: {{ mergeOverwrite (include "wakeline.labels" (list . "monitoring") | fromYaml) $monitoring.labels | toJson }}
spec:
  {{- .Files.Get "files/rules.yaml" | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboard
  namespace: {{ .Release.Namespace }}
  labels: {{ mergeOverwrite (include "wakeline.labels" (list . "monitoring") | fromYaml) $monitoring.dashboard.labels | toJson }}
data:
  wakeline.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
