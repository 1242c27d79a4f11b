# One server with TLS and tenants. It needs the secrets eddy-tenants and eddy-tls. See docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs:
      app.kubernetes.io/name: eddy
    includeSelectors: true
resources:
  - statefulset.yaml
  - service.yaml
  - networkpolicy.yaml
