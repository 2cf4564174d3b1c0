{{- if .Values.migrations.enabled }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-migrate
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "wakeline.labels" (list . "migrate") | nindent 4 }}
  annotations:
    # The Job runs before the new pods, which refuse an old schema. The old pods keep serving on the new schema.
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  backoffLimit: 6
  activeDeadlineSeconds: {{ .Values.migrations.deadlineSeconds }}
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels:
        {{- include "wakeline.labels" (list . "migrate") | nindent 8 }}
    spec:
      restartPolicy: Never
      {{- include "wakeline.podSettings" . | nindent 6 }}
      {{- include "wakeline.placement" .Values.defaults | nindent 6 }}
      containers:
        - name: migrate
          {{- include "wakeline.image" . | nindent 10 }}
          command: [wakeline, migrate]
          env:
            {{- include "wakeline.commonEnvironment" . | nindent 12 }}
            {{- range include "wakeline.services" . | fromJsonArray }}
            {{- if .grpc }}
            {{- include "wakeline.fromSecret" (list (printf "%s_OWNER_DATABASE_URL" .variable) (printf "%s-database" .fullname) "owner-url") | nindent 12 }}
            {{- end }}
            {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: {cpu: 100m, memory: 192Mi}
            limits: {memory: 512Mi}
          securityContext:
            {{- include "wakeline.confinement" . | nindent 12 }}
          volumeMounts:
            {{- include "wakeline.commonMounts" . | nindent 12 }}
      volumes:
        {{- include "wakeline.commonVolumes" . | nindent 8 }}
{{- if .Values.networkPolicy.enabled }}
---
# This policy is a Helm hook too, so that the first migration can run in a namespace that denies traffic by default.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-migrate
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "wakeline.labels" (list . "migrate") | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  podSelector:
    matchLabels:
      {{- include "wakeline.selector" (list . "migrate") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress: {{ concat (.Values.networkPolicy.to.dns | default list) (.Values.networkPolicy.to.datastores | default list) | toJson }}
{{- end }}
{{- end }}
