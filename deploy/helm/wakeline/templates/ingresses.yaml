{{- if not .Values.ingress.gateways }}
{{- range $name, $endpoint := include "wakeline.exposedEndpoints" . | fromJson }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "wakeline.endpointMetadata" (list $ $name $endpoint) | nindent 2 }}
spec:
  {{- with $.Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .tlsSecret | default $.Values.ingress.tlsSecret }}
  tls:
    - {hosts: [{{ quote $endpoint.host }}], secretName: {{ quote . }}}
  {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          {{- range .paths }}
          - path: {{ . }}
            pathType: {{ $endpoint.pathType }}
            backend:
              service:
                name: {{ $.Release.Name }}-{{ $endpoint.service }}
                port: {name: {{ $endpoint.port }}}
          {{- end }}
{{- end }}
{{- end }}
