{{- $ingress := .Values.ingress }}
{{- range $name, $endpoint := include "wakeline.endpoints" . | fromYaml }}
{{- $own := get $ingress $name }}
{{- if $own.enabled }}
{{- $host := $own.host | default $ingress.host }}
{{- if eq $name "console" }}
{{- $host = (required "ingress.console needs publicUrl." $.Values.publicUrl | urlParse).hostname }}
{{- end }}
{{- if not (get $.Values.services $endpoint.service).enabled }}
{{- fail (printf "ingress.%s needs services.%s.enabled." $name $endpoint.service) }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $.Release.Name }}-{{ kebabcase $name }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "wakeline.labels" (list $ $endpoint.service) | nindent 4 }}
  annotations: {{ mergeOverwrite (deepCopy $ingress.annotations) ($own.annotations | default dict) | toJson }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $own.tlsSecret | default $ingress.tlsSecret }}
  tls:
    - {hosts: [{{ quote $host }}], secretName: {{ quote . }}}
  {{- end }}
  rules:
    - host: {{ required (printf "ingress.%s needs ingress.host, or a host of its own." $name) $host | quote }}
      http:
        paths:
          {{- range $endpoint.paths }}
          - path: {{ . }}
            pathType: {{ $endpoint.pathType }}
            backend:
              service:
                name: {{ $.Release.Name }}-{{ $endpoint.service }}
                port: {name: {{ $endpoint.port }}}
          {{- end }}
{{- end }}
{{- end }}
