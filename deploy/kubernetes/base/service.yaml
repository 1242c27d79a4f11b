apiVersion: v1
kind: Service
metadata:
  name: eddy
spec:
  ports:
    - { name: grpc, port: 50151, targetPort: grpc }
