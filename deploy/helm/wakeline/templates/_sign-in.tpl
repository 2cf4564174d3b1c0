{{/* The oauth2-proxy container in the console's pod. Only the console talks to it, over loopback. */}}
{{- define "wakeline.signInContainer" -}}
{{- $signIn := .Values.signIn -}}
{{- $issuer := "" -}}
{{- range .Values.issuers -}}
  {{- if and (not $issuer) (has $signIn.issuer (list "" .issuer)) }}{{ $issuer = . }}{{ end -}}
{{- end -}}
{{- if not $issuer -}}
  {{- fail "signIn needs its identity provider in issuers, so that the services accept its tokens." -}}
{{- end -}}
{{- $publicUrl := required "signIn needs publicUrl." .Values.publicUrl | trimSuffix "/" -}}
- name: oauth2-proxy
  image: {{ required "signIn needs signIn.image, an image of oauth2-proxy 7.15 or later." $signIn.image | quote }}
  # As a sidecar, it starts before the console and stops after the console has drained.
  restartPolicy: Always
  args:
    - --http-address=127.0.0.1:4180
    - --provider=oidc
    - {{ printf "--oidc-issuer-url=%s" $issuer.issuer | quote }}
    - {{ printf "--client-id=%s" $issuer.audience | quote }}
    - {{ printf "--redirect-url=%s/oauth2/callback" $publicUrl | quote }}
    - {{ printf "--scope=%s" (join " " $signIn.scopes) | quote }}
    - --code-challenge-method=S256
    # The services decide what a token may see, and they do not read its email address.
    - --email-domain=*
    - --oidc-email-claim=sub
    - --set-authorization-header
    - --skip-provider-button
    - --cookie-secure={{ hasPrefix "https:" $publicUrl }}
    - --cookie-samesite=lax
    - --cookie-refresh={{ $signIn.refreshSeconds }}s
    # Several tabs may sign in at once.
    - --cookie-csrf-per-request
    - --cookie-csrf-per-request-limit=8
    # A request's query holds the authorization code.
    - --request-logging=false
    {{- range $signIn.extraArgs }}
    - {{ quote . }}
    {{- end }}
  env:
    {{- $secret := $signIn.secret | default (printf "%s-sign-in" .Release.Name) }}
    {{- include "wakeline.fromSecret" (list "OAUTH2_PROXY_CLIENT_SECRET" $secret "client-secret") | nindent 4 }}
    {{- include "wakeline.fromSecret" (list "OAUTH2_PROXY_COOKIE_SECRET" $secret "cookie-secret") | nindent 4 }}
    {{- include "wakeline.commonEnvironment" . | nindent 4 }}
    {{- include "wakeline.proxyEnvironment" . | nindent 4 }}
  securityContext:
    {{- include "wakeline.confinement" . | nindent 4 }}
  resources: {{ toJson $signIn.resources }}
  volumeMounts:
    {{- include "wakeline.commonMounts" . | nindent 4 }}
{{- end -}}
