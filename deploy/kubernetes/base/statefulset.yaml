apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: eddy
spec:
  # Handles and jobs live in one process, so a second replica behind the same name would not know them.
  replicas: 1
  serviceName: eddy
  selector: {}
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "50153"
    spec:
      automountServiceAccountToken: false
      # They would add variables named EDDY_*, which is where the server reads its flags.
      enableServiceLinks: false
      # The drain delay, the grace for calls, and then each job's last checkpoint.
      terminationGracePeriodSeconds: 120
      nodeSelector:
        kubernetes.io/os: linux
        kubernetes.io/arch: amd64
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: eddyd
          # Name your own registry in an overlay.
          image: localhost/eddy:0.1.0
          env:
            - { name: EDDY_TENANTS, value: /etc/eddy/tenants/tenants.txtpb }
            - { name: EDDY_TLS_CERT, value: /etc/eddy/tls/tls.crt }
            - { name: EDDY_TLS_KEY, value: /etc/eddy/tls/tls.key }
            # The kubelet's gRPC probes cannot use TLS.
            - { name: EDDY_HEALTH_LISTEN, value: "0.0.0.0:50152" }
            - { name: EDDY_METRICS_LISTEN, value: "0.0.0.0:50153" }
            - { name: EDDY_ALLOW_REMOTE_MONITORING, value: "true" }
            - { name: EDDY_DRAIN_DELAY, value: 5s }
            - { name: EDDY_SHUTDOWN_GRACE, value: 20s }
            # Less than the volume, so that a tenant meets its quota before the disk is full.
            - { name: EDDY_DISK_LIMIT, value: "19000000000" }
          ports:
            - { name: grpc, containerPort: 50151 }
            - { name: health, containerPort: 50152 }
            - { name: metrics, containerPort: 50153 }
          # The port opens once the running jobs have been read back.
          startupProbe:
            grpc: { port: 50152 }
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            grpc: { port: 50152 }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            grpc: { port: 50152 }
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          # The server takes its threads and its memory limit from these.
          resources:
            requests: { cpu: "4", memory: 8Gi }
            limits: { cpu: "4", memory: 8Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          # An error that ends the server then shows in `kubectl describe`.
          terminationMessagePolicy: FallbackToLogsOnError
          # Without subPath, so that a new token or certificate needs no restart.
          volumeMounts:
            - { name: state, mountPath: /var/lib/eddy }
            - { name: tenants, mountPath: /etc/eddy/tenants, readOnly: true }
            - { name: tls, mountPath: /etc/eddy/tls, readOnly: true }
      volumes:
        - name: tenants
          secret: { secretName: eddy-tenants, defaultMode: 0440 }
        - name: tls
          secret: { secretName: eddy-tls, defaultMode: 0440 }
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
