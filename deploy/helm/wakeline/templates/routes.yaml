{{- /*
  gRPC gets an HTTPRoute too. A GRPCRoute could not share a host with the others, and several controllers ignore a
  BackendTLSPolicy for it.
*/}}
{{- if .Values.ingress.gateways }}
{{- $backends := list }}
{{- range $name, $endpoint := include "wakeline.exposedEndpoints" . | fromJson }}
{{- $backends = append $backends .service }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  {{- include "wakeline.endpointMetadata" (list $ $name $endpoint) | nindent 2 }}
spec:
  parentRefs: {{ toJson $.Values.ingress.gateways }}
  hostnames: [{{ quote .host }}]
  rules:
    - backendRefs:
        - {name: {{ $.Release.Name }}-{{ .service }}, port: {{ .portNumber }}}
      matches:
        {{- range .paths }}
        - path: {type: {{ eq $endpoint.pathType "Prefix" | ternary "PathPrefix" "Exact" }}, value: {{ . }}}
        {{- end }}
      {{- if has $name (list "console" "mcp") }}
      # Live pages are streams, and a tool waits for GitHub. Some gateways would cut both off after 15 seconds.
      timeouts: {request: 0s}
      {{- end }}
{{- end }}
{{- range include "wakeline.services" . | fromJsonArray }}
{{- if and $.Values.tls.enabled (has .name $backends) }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata:
  {{- include "wakeline.metadata" (list $ .) | nindent 2 }}
spec:
  targetRefs:
    - {group: "", kind: Service, name: {{ .fullname }}}
  validation:
    hostname: {{ .host }}
    {{- if not (and $.Values.privateCa.configMap (eq $.Values.privateCa.key "ca.crt")) }}
    {{- fail "A Gateway verifies the services' certificates. Put their CA in privateCa.configMap, under the key ca.crt." }}
    {{- end }}
    caCertificateRefs:
      - {group: "", kind: ConfigMap, name: {{ quote $.Values.privateCa.configMap }}}
{{- end }}
{{- end }}
{{- end }}
