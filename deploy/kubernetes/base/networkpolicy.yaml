apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: eddy
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: eddy
  # The server opens no connections, so it is allowed none.
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - port: grpc
    # Metrics name every tenant, and ask for no credential.
    - ports:
        - port: metrics
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
