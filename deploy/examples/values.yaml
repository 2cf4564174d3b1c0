# Values for the chart that go with the other files here.
image:
  repository: registry.example.com/wakeline
# Give each of your platforms another.
platformName: production
publicUrl: https://wakeline.example.com

issuers:
  - issuer: https://login.example.com
    audience: wakeline
    jwks_url: https://login.example.com/keys
    tenant_claim: org
    role_claim: groups
    roles: {developers: member, platform-team: operator}

signIn:
  enabled: true
  image: registry.example.com/oauth2-proxy:v7.15.1

tls:
  enabled: true
  issuerRef: {kind: Issuer, name: wakeline-ca}
privateCa:
  configMap: wakeline-ca

runtime:
  keys:
    OPENAI_API_KEY: {secret: models, key: openai}

ingress:
  gateways:
    - {name: wakeline, sectionName: https}
  host: api.wakeline.example.com
  webhooks:
    enabled: true
  otlp:
    enabled: true
  console:
    enabled: true

networkPolicy:
  to:
    datastores:
      - to:
          - podSelector:
              matchLabels: {cnpg.io/poolerName: postgres-pooler}
        ports: [{port: 5432}]
      - to:
          - podSelector:
              matchLabels: {app.kubernetes.io/name: rabbitmq}
        ports: [{port: 5671}]

monitoring:
  enabled: true
  dashboard:
    enabled: true
