{{/* The services that are enabled, as a JSON list. Each has its values, its names, its ports and whom it calls. */}}
{{- define "wakeline.services" -}}
{{- $facts := dict
  "session-history" (dict "grpc" 7401 "http" 7411 "calls" list)
  "trajectory" (dict "grpc" 7402 "http" 7412 "calls" list)
  "github-publisher" (dict "grpc" 7403 "http" 7413 "calls" list)
  "runtime" (dict "grpc" 7404 "http" 7414 "calls" (list "session-history" "trajectory" "github-publisher"))
  "console" (dict "http" 7415 "calls" (list "session-history" "trajectory" "github-publisher" "runtime"))
-}}
{{- $enabled := list -}}
{{- range $name, $values := .Values.services -}}
  {{- if $values.enabled -}}
    {{- $fullname := printf "%s-%s" $.Release.Name $name -}}
    {{- $suffix := printf "%s.svc.%s" $.Release.Namespace $.Values.cluster.domain -}}
    {{- $names := dict
      "name" $name
      "fullname" $fullname
      "variable" (printf "WAKELINE_%s" ($name | replace "-" "_" | upper))
      "host" (printf "%s.%s" $fullname $suffix)
      "headlessHost" (printf "%s-headless.%s" $fullname $suffix)
    -}}
    {{- $enabled = append $enabled (mergeOverwrite (deepCopy $.Values.defaults) (deepCopy $values) (get $facts $name) $names) -}}
  {{- end -}}
{{- end -}}
{{- toJson $enabled -}}
{{- end -}}

{{/* Takes the root and a service's name. */}}
{{- define "wakeline.selector" -}}
app.kubernetes.io/name: wakeline
app.kubernetes.io/instance: {{ (index . 0).Release.Name }}
app.kubernetes.io/component: {{ index . 1 }}
{{- end -}}

{{- define "wakeline.labels" -}}
{{- $root := index . 0 -}}
{{ include "wakeline.selector" . }}
app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $root.Release.Service }}
{{- end -}}

{{/* An object's metadata. Takes the root, a service, and optionally a suffix for the object's name. */}}
{{- define "wakeline.metadata" -}}
{{- $root := index . 0 -}}
{{- $service := index . 1 -}}
name: {{ prepend (slice . 2) $service.fullname | join "-" }}
namespace: {{ $root.Release.Namespace }}
labels:
  {{- include "wakeline.labels" (list $root $service.name) | nindent 2 }}
{{- end -}}
