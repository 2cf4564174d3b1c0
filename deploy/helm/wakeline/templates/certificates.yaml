{{- if and .Values.tls.enabled .Values.tls.issuerRef }}
{{- range include "wakeline.services" . | fromJsonArray }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "wakeline.metadata" (list $ .) | nindent 2 }}
spec:
  secretName: {{ .fullname }}-tls
  issuerRef: {{ toJson $.Values.tls.issuerRef }}
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  usages: [digital signature, server auth]
  # The last name is for `kubectl port-forward`.
  dnsNames: [{{ .host }}, {{ .headlessHost }}, localhost]
{{- end }}
{{- end }}
