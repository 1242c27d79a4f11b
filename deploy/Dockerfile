# The images of ./dev image, for those who have Docker. From the root of the checkout:
#   docker build -f deploy/Dockerfile -t localhost/eddy:0.1.0 .
#   docker build -f deploy/Dockerfile -t localhost/eddy:0.1.0-cuda --target cuda .

FROM debian:12-slim AS source
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3-venv \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY . .

FROM source AS cpu-layers
RUN --mount=type=cache,target=/root/.cache,sharing=locked ./dev image --unpacked --output=/layers

FROM source AS cuda-layers
RUN --mount=type=cache,target=/root/.cache,sharing=locked ./dev image --unpacked --output=/layers --cuda

FROM scratch AS settings
LABEL org.opencontainers.image.title=Eddy org.opencontainers.image.version=0.1.0
ENV PATH=/opt/eddy/bin \
    HOME=/var/lib/eddy \
    EDDY_LISTEN=0.0.0.0:50151 \
    EDDY_HEALTH_LISTEN=127.0.0.1:50152 \
    EDDY_STATE_DIR=/var/lib/eddy/state
EXPOSE 50151
STOPSIGNAL SIGTERM
HEALTHCHECK --interval=10s --timeout=10s --start-period=5m CMD ["/opt/eddy/bin/eddyd", "--probe"]
ENTRYPOINT ["/opt/eddy/bin/eddyd"]

FROM settings AS cuda
COPY --from=cuda-layers /layers/system /
COPY --from=cuda-layers /layers/cuda /
COPY --from=cuda-layers /layers/server /
COPY --from=cuda-layers --chown=65532:65532 /layers/volume /var/lib/eddy
# The driver is mounted at run time, in one of the last two folders or in /usr/lib64, where glibc looks anyway.
ENV EDDY_DEVICE=cuda \
    LD_LIBRARY_PATH=/opt/cuda/lib:/opt/eddy/lib:/usr/local/nvidia/lib64:/usr/lib/x86_64-linux-gnu \
    NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute
VOLUME /var/lib/eddy
WORKDIR /var/lib/eddy
USER 65532:65532

FROM settings AS cpu
COPY --from=cpu-layers /layers/system /
COPY --from=cpu-layers /layers/server /
COPY --from=cpu-layers --chown=65532:65532 /layers/volume /var/lib/eddy
ENV EDDY_DEVICE=cpu
VOLUME /var/lib/eddy
WORKDIR /var/lib/eddy
USER 65532:65532
