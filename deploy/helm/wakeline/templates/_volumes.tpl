{{/* A service's own volumes by name, each with its `path` and its `source`. Takes the root and the service. */}}
{{- define "wakeline.volumes" -}}
{{- $root := index . 0 -}}
{{- $service := index . 1 -}}
{{- $values := $root.Values -}}
{{- if $values.tls.enabled }}
tls:
  path: /run/wakeline/tls
  source:
    secret: {secretName: {{ $service.fullname }}-tls, defaultMode: 288}
{{- end }}
{{- if $service.grpc }}
# This token is used to fetch the keys that sign service account tokens. The account has no other right.
api-server:
  path: /run/wakeline/api-server
  source:
    projected:
      sources:
        - serviceAccountToken: {path: token, expirationSeconds: 3600}
        - configMap:
            name: kube-root-ca.crt
            items: [{key: ca.crt, path: ca.crt}]
{{- if $values.bootstrapPublicKey }}
bootstrap:
  path: /run/wakeline/bootstrap
  source:
    configMap: {name: {{ $root.Release.Name }}-bootstrap}
{{- end }}
{{- end }}
{{- if eq $service.name "github-publisher" }}
encryption:
  path: /run/wakeline/encryption
  source:
    secret:
      secretName: {{ $values.githubPublisher.encryptionKeysSecret | default (printf "%s-encryption-keys" $root.Release.Name) | quote }}
      defaultMode: 288
      items: [{key: keys, path: keys}]
{{- end }}
{{- if eq $service.name "runtime" }}
# The service's platform token, which the kubelet renews.
identity:
  path: /run/wakeline/identity
  source:
    projected:
      sources:
        - serviceAccountToken: {path: token, audience: wakeline, expirationSeconds: 3600}
agents:
  path: /run/wakeline/agents
  source:
    configMap: {name: {{ $service.fullname }}-agents}
workspaces:
  path: /var/lib/wakeline/workspaces
  writable: true
  source:
    {{- with $values.runtime.workspaces }}
    {{- if .existingClaim }}
    persistentVolumeClaim: {claimName: {{ quote .existingClaim }}}
    {{- else }}
    emptyDir: {sizeLimit: {{ quote .sizeLimit }}}
    {{- end }}
    {{- end }}
{{- end }}
{{- end -}}
