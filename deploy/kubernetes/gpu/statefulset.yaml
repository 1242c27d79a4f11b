apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: eddy
spec:
  template:
    spec:
      tolerations:
        - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
      containers:
        - name: eddyd
          image: localhost/eddy:0.1.0-cuda
          # One limit covers the host's memory and the GPU's, and by default it is at most two thirds of this.
          resources:
            requests: { memory: 32Gi }
            limits: { memory: 32Gi, nvidia.com/gpu: 1 }
