# Gives the server a GPU. The machine needs NVIDIA's driver and its Container Toolkit.
services:
  eddy:
    image: localhost/eddy:0.1.0-cuda
    build:
      target: cuda
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
