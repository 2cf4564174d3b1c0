{{- if .Values.networkPolicy.enabled }}
{{- $from := .Values.networkPolicy.from }}
{{- /* Helm removes a value that is set to null, which then counts as an empty list. */}}
{{- $to := dict }}
{{- range list "dns" "datastores" "issuers" "collector" "outside" "proxy" }}
{{- $_ := set $to . (get $.Values.networkPolicy.to . | default list) }}
{{- end }}
{{- $services := include "wakeline.services" . | fromJsonArray }}
{{- /* A controller that deploys pods for each Gateway puts them in the Gateway's namespace, with this label. */}}
{{- $outside := $from.ingress | default list }}
{{- range .Values.ingress.gateways }}
{{- $namespace := dict "matchLabels" (dict "kubernetes.io/metadata.name" (.namespace | default $.Release.Namespace)) }}
{{- $pods := dict "matchLabels" (dict "gateway.networking.k8s.io/gateway-name" .name) }}
{{- $outside = append $outside (dict "namespaceSelector" $namespace "podSelector" $pods) }}
{{- end }}
{{- range $service := $services }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "wakeline.metadata" (list $ .) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "wakeline.selector" (list $ .name) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  # A rule whose `from` is empty would admit everyone, so such a rule is left out.
  ingress:
    {{- range $caller := $services }}
    {{- if has $service.name $caller.calls }}
    - from:
        - podSelector:
            matchLabels:
              {{- include "wakeline.selector" (list $ $caller.name) | nindent 14 }}
      ports: {{ include "wakeline.portsBetween" (list $caller $service) }}
    {{- end }}
    {{- end }}
    {{- range $name, $endpoint := include "wakeline.endpoints" $ | fromYaml }}
    {{- if and $outside (eq $endpoint.service $service.name) (or (eq $name "console") (get $.Values.ingress $name).enabled) }}
    - from: {{ toJson $outside }}
      ports: [{port: {{ get $service $endpoint.port }}}]
    {{- end }}
    {{- end }}
    {{- if $from.monitoring }}
    - from: {{ toJson $from.monitoring }}
      ports: [{port: {{ .http }}}]
    {{- end }}
    {{- if and $from.clients .grpc }}
    - from: {{ toJson $from.clients }}
      ports: [{port: {{ .grpc }}}, {port: {{ .http }}}]
    {{- end }}
  egress:
    {{- range $callee := $services }}
    {{- if has $callee.name $service.calls }}
    - to:
        - podSelector:
            matchLabels:
              {{- include "wakeline.selector" (list $ $callee.name) | nindent 14 }}
      ports: {{ include "wakeline.portsBetween" (list $service $callee) }}
    {{- end }}
    {{- end }}
    {{- $rules := $to.dns }}
    {{- if .grpc }}{{ $rules = concat $rules $to.datastores }}{{ end }}
    {{- if or .grpc $.Values.signIn.enabled }}
    {{- $rules = concat $rules $to.issuers }}
    {{- if or $.Values.proxy.url $.Values.proxy.secret }}{{ $rules = concat $rules $to.proxy }}{{ end }}
    {{- end }}
    {{- if $.Values.tracing.endpoint }}{{ $rules = concat $rules $to.collector }}{{ end }}
    {{- if has .name (list "github-publisher" "runtime") }}{{ $rules = concat $rules $to.outside }}{{ end }}
    {{- range $rules }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
{{- end }}

{{- /* Takes a caller and the service that it calls. The runtime also uses the publisher's tools, over MCP. */}}
{{- define "wakeline.portsBetween" -}}
{{- $callee := index . 1 -}}
[{port: {{ $callee.grpc }}}{{ if and (eq (index . 0).name "runtime") (eq $callee.name "github-publisher") }}, {port: {{ $callee.http }}}{{ end }}]
{{- end }}
