{{- range $service := include "wakeline.services" . | fromJsonArray }}
{{- $both := list $ $service }}
{{- $volumes := include "wakeline.volumes" $both | fromYaml }}
{{- $processes := and (eq .name "runtime") $.Values.runtime.processes.enabled | ternary $.Values.runtime.processes dict }}
{{- $scheme := $.Values.tls.enabled | ternary "HTTPS" "HTTP" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "wakeline.metadata" $both | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "wakeline.metadata" $both | nindent 2 }}
spec:
  {{- if not .autoscaling.enabled }}
  replicas: {{ .replicas.min }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels:
      {{- include "wakeline.selector" (list $ .name) | nindent 6 }}
  template:
    metadata:
      labels:
        {{- mergeOverwrite .podLabels (include "wakeline.labels" (list $ .name) | fromYaml) | toYaml | nindent 8 }}
      annotations:
        {{- $readOnce := list $.Values.bootstrapPublicKey (eq .name "runtime" | ternary $.Values.runtime.agents "") }}
        # A service reads its files at its start, so a change to one must replace the pods.
        checksum/files: {{ toJson $readOnce | sha256sum | quote }}
        {{- with .podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ .fullname }}
      {{- include "wakeline.podSettings" $ | nindent 6 }}
        {{- if and (eq .name "console") $.Values.signIn.enabled }}
        {{- include "wakeline.signInContainer" $ | nindent 8 }}
        {{- end }}
      {{- include "wakeline.placement" . | nindent 6 }}
      {{- if $processes.unmaskedProc }}
      hostUsers: false
      {{- end }}
      # The last 15 seconds are for handing leases back.
      terminationGracePeriodSeconds: {{ add .drain.delaySeconds .drain.seconds 15 }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "wakeline.selector" (list $ $service.name) | nindent 14 }}
        {{- end }}
      containers:
        - name: {{ .name }}
          {{- include "wakeline.image" $ | nindent 10 }}
          command: [wakeline, serve, {{ .name }}]
          env:
            {{- include "wakeline.environment" $both | nindent 12 }}
          ports:
            - {name: http, containerPort: {{ .http }}}
            {{- with .grpc }}
            - {name: grpc, containerPort: {{ . }}}
            {{- end }}
          # No probe checks the database or the broker: a restart would fix neither, and callers get UNAVAILABLE.
          startupProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          {{- if .drain.delaySeconds }}
          lifecycle:
            preStop:
              sleep: {seconds: {{ .drain.delaySeconds }}}
          {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson .resources }}
          securityContext:
            {{- include "wakeline.confinement" $ | nindent 12 }}
            {{- with $processes.seccompProfile }}
            seccompProfile: {type: Localhost, localhostProfile: {{ quote . }}}
            {{- end }}
            {{- with $processes.appArmorProfile }}
            appArmorProfile: {type: Localhost, localhostProfile: {{ quote . }}}
            {{- end }}
            {{- if $processes.unmaskedProc }}
            procMount: Unmasked
            {{- end }}
          volumeMounts:
            {{- include "wakeline.commonMounts" $ | nindent 12 }}
            {{- range $name, $volume := $volumes }}
            - {name: {{ $name }}, mountPath: {{ .path }}, readOnly: {{ not .writable }}}
            {{- end }}
            {{- range .volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- include "wakeline.commonVolumes" $ | nindent 8 }}
        {{- range $name, $volume := $volumes }}
        - {{ set .source "name" $name | toJson }}
        {{- end }}
        {{- range .volumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
