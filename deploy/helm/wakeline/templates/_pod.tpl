{{/* The pod settings that the services and the migration Job share. They end with `initContainers`, for adding to. */}}

{{- define "wakeline.podSettings" -}}
automountServiceAccountToken: false
# Service links would add variables that begin with the release's name, which the services could take for settings.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
initContainers:
  {{- if .Values.privateCa.configMap }}
  # Each library takes one file of CAs, in place of its own. So the private CA is joined to the public ones.
  - name: trust
    {{- include "wakeline.image" . | nindent 4 }}
    command: [sh, -c, "{ cat /etc/ssl/certs/ca-certificates.crt && cat /run/wakeline/private-ca/ca.crt; } > /run/wakeline/trust/bundle.pem"]
    securityContext:
      {{- include "wakeline.confinement" . | nindent 6 }}
    resources:
      requests: {cpu: 10m, memory: 16Mi}
      limits: {memory: 64Mi}
    volumeMounts:
      - {name: private-ca, mountPath: /run/wakeline/private-ca, readOnly: true}
      - {name: trust, mountPath: /run/wakeline/trust}
  {{- end }}
{{- end -}}

{{/* Takes the defaults, or a service. */}}
{{- define "wakeline.placement" -}}
nodeSelector: {{ toJson .nodeSelector }}
tolerations: {{ toJson .tolerations }}
affinity: {{ toJson .affinity }}
priorityClassName: {{ .priorityClassName | quote }}
{{- end -}}

{{- define "wakeline.image" -}}
{{- with .Values.image -}}
image: {{ .digest | empty | ternary (printf "%s:%s" .repository (.tag | default $.Chart.AppVersion)) (printf "%s@%s" .repository .digest) | quote }}
imagePullPolicy: {{ .pullPolicy }}
{{- end -}}
{{- end -}}

{{- define "wakeline.confinement" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end -}}

{{- define "wakeline.commonEnvironment" -}}
{{- $bundle := .Values.privateCa.configMap | empty | ternary "/etc/ssl/certs/ca-certificates.crt" "/run/wakeline/trust/bundle.pem" -}}
- {name: PGSSLMODE, value: {{ .Values.postgres.sslMode }}}
{{- range list "PGSSLROOTCERT" "SSL_CERT_FILE" "GIT_SSL_CAINFO" "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH" }}
- {name: {{ . }}, value: {{ $bundle }}}
{{- end }}
{{- end -}}

{{- define "wakeline.commonMounts" -}}
- {name: tmp, mountPath: /tmp}
{{- if .Values.privateCa.configMap }}
- {name: trust, mountPath: /run/wakeline/trust, readOnly: true}
{{- end }}
{{- end -}}

{{- define "wakeline.commonVolumes" -}}
- name: tmp
  emptyDir: {sizeLimit: 8Gi}
{{- with .Values.privateCa }}
{{- if .configMap }}
- name: trust
  emptyDir: {sizeLimit: 16Mi}
- name: private-ca
  configMap:
    name: {{ .configMap | quote }}
    items: [{key: {{ .key | quote }}, path: ca.crt}]
{{- end }}
{{- end }}
{{- end -}}

{{/* Takes a variable, a Secret and a key. */}}
{{- define "wakeline.fromSecret" -}}
- name: {{ index . 0 | quote }}
  valueFrom:
    secretKeyRef: {name: {{ index . 1 | quote }}, key: {{ index . 2 | quote }}}
{{- end -}}
