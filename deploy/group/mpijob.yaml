# A group of four servers, for Kubeflow's MPI operator 0.5 or later. It needs the two secrets of docs/deploy.md.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: eddy-group
spec:
  slotsPerWorker: 1
  # The launcher's pod is member 0, so it alone needs the volume.
  runLauncherAsWorker: true
  launcherCreationPolicy: WaitForWorkersReady
  sshAuthMountPath: /home/eddy/.ssh
  runPolicy:
    # How often a new group takes over from one that has lost a member.
    backoffLimit: 100
  mpiReplicaSpecs:
    Launcher:
      restartPolicy: OnFailure
      template:
        metadata:
          labels: { eddy-group: eddy-group, eddy-role: leader }
        spec:
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: &user
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            fsGroup: 65532
            seccompProfile: { type: RuntimeDefault }
          containers:
            - name: eddyd
              # Name your own registry here and below.
              image: localhost/eddy:0.1.0-group
              # Flags, since ssh does not pass the environment on.
              command:
                - mpirun
                - --bind-to
                - none
                - /opt/eddy/bin/eddyd
                - --listen=0.0.0.0:50151
                - --tenants=/etc/eddy/tenants/tenants.txtpb
                - --tls_cert=/etc/eddy/tls/tls.crt
                - --tls_key=/etc/eddy/tls/tls.key
                - --state_dir=/var/lib/eddy/state
                - --cuda_path=/opt/cuda/lib
              ports:
                - { name: grpc, containerPort: 50151 }
              readinessProbe:
                tcpSocket: { port: 50151 }
              # For GPUs, add nvidia.com/gpu: 1 to the limits.
              resources: &resources
                requests: { cpu: "4", memory: 8Gi }
                limits: { cpu: "4", memory: 8Gi }
              securityContext: &restricted
                allowPrivilegeEscalation: false
                capabilities: { drop: [ALL] }
              volumeMounts:
                - &mount-tenants { name: tenants, mountPath: /etc/eddy/tenants, readOnly: true }
                - &mount-tls { name: tls, mountPath: /etc/eddy/tls, readOnly: true }
                - { name: state, mountPath: /var/lib/eddy }
          volumes:
            - &tenants { name: tenants, secret: { secretName: eddy-tenants, defaultMode: 0440 } }
            - &tls { name: tls, secret: { secretName: eddy-tls, defaultMode: 0440 } }
            - { name: state, persistentVolumeClaim: { claimName: eddy-group } }
    Worker:
      replicas: 3
      restartPolicy: Always
      template:
        metadata:
          labels: { eddy-group: eddy-group }
        spec:
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: *user
          containers:
            - name: eddyd
              image: localhost/eddy:0.1.0-group
              command: [/usr/sbin/sshd, -De, -f, /etc/eddy/sshd_config]
              readinessProbe:
                tcpSocket: { port: 2222 }
              resources: *resources
              securityContext: *restricted
              volumeMounts: [*mount-tenants, *mount-tls]
          volumes: [*tenants, *tls]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: eddy-group
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 20Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: eddy-group-leader
spec:
  selector: { eddy-group: eddy-group, eddy-role: leader }
  ports:
    - { name: grpc, port: 50151 }
---
# MPI and NCCL neither encrypt nor ask for credentials, so only the members may reach their ports.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: eddy-group
spec:
  podSelector:
    matchLabels: { eddy-group: eddy-group }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { eddy-group: eddy-group }
    - ports:
        - { port: 50151 }
