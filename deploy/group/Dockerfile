# An image of Eddy's with what Kubeflow's MPI operator needs: Open MPI, and sshd for an unprivileged user.
#   docker build -t localhost/eddy:0.1.0-group deploy/group
# For GPUs, add --build-arg EDDY=localhost/eddy:0.1.0-cuda
ARG EDDY=localhost/eddy:0.1.0
FROM $EDDY AS eddy

FROM debian:12-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openmpi-bin openssh-client openssh-server \
    && rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_* \
    && useradd --create-home --uid 65532 --password '*' eddy
COPY --from=eddy /opt /opt
COPY ssh_config /etc/ssh/ssh_config.d/eddy.conf
COPY sshd_config /etc/eddy/sshd_config
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute
USER 65532:65532
CMD ["/usr/sbin/sshd", "-De", "-f", "/etc/eddy/sshd_config"]
