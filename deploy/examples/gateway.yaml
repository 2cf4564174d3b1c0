# A Gateway for the chart's routes. Name your controller's class, as `kubectl get gatewayclasses` lists it.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: wakeline, namespace: wakeline}
spec:
  gatewayClassName: traefik
  listeners:
    - name: https
      protocol: HTTPS
      # Traefik takes the port of one of its entry points instead.
      port: 443
      tls:
        # Your public certificate, for the console's host and for ingress.host.
        certificateRefs: [{name: wakeline-public-tls}]
