{{/* The endpoints that an ingress may expose. Their ports also serve metrics and gRPC, so paths are exact if possible. */}}
{{- define "wakeline.endpoints" -}}
webhooks: {service: github-publisher, port: http, paths: [/webhooks/github], pathType: Exact}
mcp: {service: github-publisher, port: http, paths: [/mcp], pathType: Exact}
otlp: {service: trajectory, port: http, paths: [/v1/traces, /v1/logs], pathType: Exact}
# ingress-nginx refuses a dot in the other types of path.
otlpGrpc:
  service: trajectory
  port: grpc
  paths:
    - /opentelemetry.proto.collector.trace.v1.TraceService/Export
    - /opentelemetry.proto.collector.logs.v1.LogsService/Export
  pathType: ImplementationSpecific
console: {service: console, port: http, paths: [/], pathType: Prefix}
{{- end -}}
