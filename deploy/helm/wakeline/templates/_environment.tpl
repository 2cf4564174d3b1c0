{{/* A service's variables. Takes the root and the service. */}}
{{- define "wakeline.environment" -}}
{{- $root := index . 0 -}}
{{- $service := index . 1 -}}
{{- $values := $root.Values -}}
- name: POD_IP
  valueFrom:
    fieldRef: {fieldPath: status.podIP}
{{ include "wakeline.commonEnvironment" $root }}
{{- $settings := mergeOverwrite (include "wakeline.settings" . | fromYaml) $service.settings }}
{{- range $name, $value := $settings }}
- name: WAKELINE_{{ $name }}
  value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}
{{- end }}
{{- if $service.grpc }}
{{ include "wakeline.fromSecret" (list "WAKELINE_DATABASE_URL" (printf "%s-database" $service.fullname) "server-url") }}
{{ include "wakeline.fromSecret" (list "WAKELINE_WORKER_DATABASE_URL" (printf "%s-database" $service.fullname) "worker-url") }}
{{ include "wakeline.fromSecret" (list "WAKELINE_RABBITMQ_URL" (printf "%s-broker" $service.fullname) "url") }}
{{- include "wakeline.proxyEnvironment" $root }}
{{- end }}
{{- if eq $service.name "runtime" }}
{{- range $variable, $source := $values.runtime.keys }}
{{ include "wakeline.fromSecret" (list $variable $source.secret $source.key) }}
{{- end }}
{{- end }}
{{- with $values.tracing.endpoint }}
- {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: {{ quote . }}}
{{- end }}
{{- with $service.env }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{/* The settings that the chart works out, without their prefix. Takes the root and the service. */}}
{{- define "wakeline.settings" -}}
{{- $root := index . 0 -}}
{{- $service := index . 1 -}}
{{- $values := $root.Values -}}
HTTP_ADDRESS: "{{ $values.cluster.listenHost }}:{{ $service.http }}"
DRAIN_SECONDS: {{ $service.drain.seconds }}
{{- if $service.grpc }}
GRPC_ADDRESS: "{{ $values.cluster.listenHost }}:{{ $service.grpc }}"
PLATFORM_NAME: {{ quote $values.platformName }}
ISSUERS: {{ include "wakeline.issuers" $root }}
{{- end }}
{{- if $values.tls.enabled }}
TLS_CERTIFICATE_FILE: /run/wakeline/tls/tls.crt
TLS_KEY_FILE: /run/wakeline/tls/tls.key
{{- if $service.calls }}
CA_FILE: /run/wakeline/tls/ca.crt
{{- end }}
{{- end }}
{{- range include "wakeline.services" $root | fromJsonArray }}
{{- if has .name $service.calls }}
{{ trimPrefix "WAKELINE_" .variable }}_ADDRESS: "{{ .headlessHost }}:{{ .grpc }}"
{{- end }}
{{- if and (eq $service.name "runtime") (eq .name "github-publisher") }}
GITHUB_PUBLISHER_MCP_URL: "{{ $values.tls.enabled | ternary "https" "http" }}://{{ .host }}:{{ .http }}/mcp"
{{- end }}
{{- end }}
{{- if and (eq $service.name "session-history") (not $values.services.trajectory.enabled) }}
TRAJECTORY_DEPLOYED: "false"
{{- end }}
{{- if and $values.publicUrl (has $service.name (list "github-publisher" "runtime" "console")) }}
PUBLIC_URL: {{ quote $values.publicUrl }}
{{- end }}
{{- if and (eq $service.name "console") $values.signIn.enabled }}
OAUTH2_PROXY_URL: http://127.0.0.1:4180
{{- end }}
{{- if eq $service.name "github-publisher" }}
ENCRYPTION_KEYS_FILE: /run/wakeline/encryption/keys
GITHUB_API_URLS: {{ toJson $values.githubPublisher.githubApiUrls }}
{{- end }}
{{- if eq $service.name "runtime" }}
TOKEN_FILE: /run/wakeline/identity/token
AGENTS_FILE: /run/wakeline/agents/agents.toml
WORKSPACE_ROOT: /var/lib/wakeline/workspaces
ALLOW_LOCAL_PROCESSES: {{ and $values.runtime.processes.enabled $values.runtime.processes.allowLocal }}
{{- end }}
{{- end -}}

{{- define "wakeline.issuers" -}}
{{- $cluster := .Values.cluster -}}
{{- $subjects := dict (printf "system:serviceaccount:%s:%s-runtime" .Release.Namespace .Release.Name) "platform" -}}
{{- range $cluster.platformAccounts }}{{ $_ := set $subjects . "platform" }}{{ end -}}
{{- /* With no role names, any other service account's token gets nothing. */ -}}
{{- $issuers := append .Values.issuers (dict
  "issuer" $cluster.serviceAccountIssuer
  "audience" "wakeline"
  "jwks_url" (printf "%s/openid/v1/jwks" (trimSuffix "/" $cluster.apiServer))
  "jwks_token_file" "/run/wakeline/api-server/token"
  "jwks_ca_file" "/run/wakeline/api-server/ca.crt"
  "roles" dict
  "subjects" $subjects
) -}}
{{- if .Values.bootstrapPublicKey -}}
  {{- $issuers = append $issuers (dict
    "issuer" "wakeline-local"
    "audience" "wakeline"
    "public_key_file" "/run/wakeline/bootstrap/public.pem"
    "roles" (dict "operator" "operator" "member" "member")
  ) -}}
{{- end -}}
{{- toJson $issuers -}}
{{- end -}}

{{/* The proxy variables, in upper and lower case, because gRPC and git read only the lower-case names. */}}
{{- define "wakeline.proxyEnvironment" -}}
{{- with .Values.proxy }}
{{- if or .url .secret }}
{{- range $variable := list "HTTP_PROXY" "HTTPS_PROXY" "http_proxy" "https_proxy" }}
{{- if $.Values.proxy.secret }}
{{ include "wakeline.fromSecret" (list $variable $.Values.proxy.secret "url") }}
{{- else }}
- {name: {{ $variable }}, value: {{ quote $.Values.proxy.url }}}
{{- end }}
{{- end }}
{{- $direct := concat (list "localhost" "127.0.0.1" ".svc" (printf ".%s" $.Values.cluster.domain)) .bypass | join "," }}
- {name: NO_PROXY, value: {{ quote $direct }}}
- {name: no_proxy, value: {{ quote $direct }}}
{{- end }}
{{- end }}
{{- end -}}
