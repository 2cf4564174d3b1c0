{{/* The endpoints that may be exposed. Their ports also serve metrics and gRPC, so paths are exact if possible. */}}
{{- define "wakeline.endpoints" -}}
webhooks: {service: github-publisher, port: http, paths: [/webhooks/github], pathType: Exact}
mcp: {service: github-publisher, port: http, paths: [/mcp], pathType: Exact}
otlp: {service: trajectory, port: http, paths: [/v1/traces, /v1/logs], pathType: Exact}
# Some Ingress controllers refuse a dot in the other types of path.
otlpGrpc:
  service: trajectory
  port: grpc
  paths:
    - /opentelemetry.proto.collector.trace.v1.TraceService/Export
    - /opentelemetry.proto.collector.logs.v1.LogsService/Export
  pathType: ImplementationSpecific
console: {service: console, port: http, paths: [/], pathType: Prefix}
{{- end -}}

{{/* The endpoints that are enabled, as JSON by name. Each also has its own values, its `host` and its `portNumber`. */}}
{{- define "wakeline.exposedEndpoints" -}}
{{- $services := dict -}}
{{- range include "wakeline.services" . | fromJsonArray }}{{ $_ := set $services .name . }}{{ end -}}
{{- $exposed := dict -}}
{{- range $name, $endpoint := include "wakeline.endpoints" . | fromYaml -}}
  {{- $own := get $.Values.ingress $name -}}
  {{- if $own.enabled -}}
    {{- $host := $own.host | default $.Values.ingress.host -}}
    {{- if eq $name "console" -}}
      {{- $host = (required "ingress.console needs publicUrl." $.Values.publicUrl | urlParse).hostname -}}
    {{- end -}}
    {{- if not $host -}}
      {{- fail (printf "ingress.%s needs ingress.host, or a host of its own." $name) -}}
    {{- end -}}
    {{- if not (hasKey $services $endpoint.service) -}}
      {{- fail (printf "ingress.%s needs services.%s.enabled." $name $endpoint.service) -}}
    {{- end -}}
    {{- $derived := dict
      "host" $host
      "portNumber" (get (get $services $endpoint.service) $endpoint.port)
      "annotations" (mergeOverwrite (deepCopy $.Values.ingress.annotations) ($own.annotations | default dict))
    -}}
    {{- $_ := set $exposed $name (mergeOverwrite (deepCopy $own) $endpoint $derived) -}}
  {{- end -}}
{{- end -}}
{{- toJson $exposed -}}
{{- end -}}

{{/* The metadata of an Ingress or a route. Takes the root, the endpoint's name and the endpoint. */}}
{{- define "wakeline.endpointMetadata" -}}
{{- $root := index . 0 -}}
{{- $endpoint := index . 2 -}}
name: {{ $root.Release.Name }}-{{ kebabcase (index . 1) }}
namespace: {{ $root.Release.Namespace }}
labels:
  {{- include "wakeline.labels" (list $root $endpoint.service) | nindent 2 }}
annotations: {{ toJson $endpoint.annotations }}
{{- end -}}
