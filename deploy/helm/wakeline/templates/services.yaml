{{- range $service := include "wakeline.services" . | fromJsonArray }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "wakeline.metadata" (list $ .) | nindent 2 }}
spec:
  selector:
    {{- include "wakeline.selector" (list $ .name) | nindent 4 }}
  ports:
    - {name: http, port: {{ .http }}, targetPort: http, appProtocol: {{ $.Values.tls.enabled | ternary "https" "http" }}}
    {{- with .grpc }}
    - {name: grpc, port: {{ . }}, targetPort: grpc, appProtocol: {{ $.Values.tls.enabled | ternary "https" "kubernetes.io/h2c" }}}
    {{- end }}
{{- if .grpc }}
---
# A gRPC client keeps one connection to an address. This headless Service lists every replica, to spread calls.
apiVersion: v1
kind: Service
metadata:
  {{- include "wakeline.metadata" (list $ . "headless") | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "wakeline.selector" (list $ .name) | nindent 4 }}
  ports:
    - {name: grpc, port: {{ .grpc }}, targetPort: grpc}
{{- end }}
{{- end }}
