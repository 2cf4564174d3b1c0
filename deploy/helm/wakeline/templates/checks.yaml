{{- /* Validates the rules for values that values.schema.json cannot express. It renders nothing. */ -}}

{{- if not (regexMatch "^[a-z][a-z0-9-]{0,36}$" .Release.Name) }}
  {{- fail "The release's name begins the Services' names, so it may have up to 37 lower-case letters, digits or hyphens." }}
{{- end }}
{{- if not .Values.platformName }}
  {{- fail "Set platformName to a name that none of your other platforms has, such as production." }}
{{- end }}
{{- if not (or .Values.issuers .Values.bootstrapPublicKey .Values.cluster.platformAccounts) }}
  {{- fail "Nobody could call the services. Set issuers or bootstrapPublicKey." }}
{{- end }}
{{- if and .Values.proxy.url .Values.proxy.secret }}
  {{- fail "Set proxy.url or proxy.secret, not both." }}
{{- end }}
{{- range $service := include "wakeline.services" . | fromJsonArray }}
  {{- range .calls }}
    {{- if not (get $.Values.services .).enabled }}
      {{- fail (printf "%s calls %s. Enable that, or set services.%s.enabled to false." $service.name . $service.name) }}
    {{- end }}
  {{- end }}
  {{- if gt .replicas.min .replicas.max }}
    {{- fail (printf "For %s, replicas.min is above replicas.max." .name) }}
  {{- end }}
{{- end }}

{{- if and .Values.services.runtime.enabled .Values.runtime.processes.enabled .Values.runtime.processes.unmaskedProc }}
  {{- /* Before 1.33, both features are off by default, and the API server drops their fields without an error. */}}
  {{- if semverCompare "<1.33.0-0" .Capabilities.KubeVersion.Version }}
    {{- fail (printf "runtime.processes.unmaskedProc needs Kubernetes 1.33 or later, and this is %s." .Capabilities.KubeVersion.Version) }}
  {{- end }}
  {{- $why := "runtime.processes.unmaskedProc runs the pod in a user namespace, which cannot mount NFS." }}
  {{- if and .Values.runtime.workspaces.existingClaim (not .Values.runtime.workspaces.claimSupportsIdmap) }}
    {{- fail (printf "%s If the claim's file system supports idmapped mounts, set runtime.workspaces.claimSupportsIdmap." $why) }}
  {{- end }}
  {{- range .Values.services.runtime.volumes | default .Values.defaults.volumes }}
    {{- if .nfs }}{{ fail (printf "%s Remove the volume %s." $why .name) }}{{ end }}
  {{- end }}
{{- end }}

{{- if .Values.services.runtime.enabled }}
  {{- $agents := .Values.runtime.agents | trimPrefix "\ufeff" | fromToml }}
  {{- with $agents.Error }}
    {{- fail (printf "runtime.agents is not TOML: %s" .) }}
  {{- end }}
  {{- range $name, $profile := $agents.profiles }}
    {{- $runs := not (empty $profile.command) }}
    {{- range $mode := $profile.modes }}
      {{- range $server, $patterns := $mode }}
        {{- if dig "mcp_servers" $server "command" false $agents }}{{ $runs = true }}{{ end }}
        {{- range $patterns }}
          {{- $asRegex := printf "^%s$" (. | replace "*" ".*" | replace "?" "." | replace "[!" "[^") }}
          {{- if and (eq $server "workspace") (regexMatch $asRegex "run_command") }}{{ $runs = true }}{{ end }}
        {{- end }}
      {{- end }}
    {{- end }}
    {{- if and $runs (not $.Values.runtime.processes.enabled) }}
      {{- fail (printf "The profile %s runs processes. Set runtime.processes.enabled, as docs/operations.md describes." $name) }}
    {{- end }}
  {{- end }}
{{- end }}
