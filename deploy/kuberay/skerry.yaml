apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: skerry-runs
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 20Gi }
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: skerry
  annotations:
    # The service runs in the head container, because a coordinator must be on a cluster node.
    ray.io/overwrite-container-cmd: "true"
spec:
  rayVersion: "2.61.0"
  enableInTreeAutoscaling: true
  autoscalerOptions:
    idleTimeoutSeconds: 300
    env:
      - &ray-token
        name: RAY_AUTH_TOKEN
        valueFrom:
          secretKeyRef: { name: skerry, key: ray-token }
  headGroupSpec:
    rayStartParams:
      num-cpus: "0"
      include-dashboard: "false"
    template:
      metadata:
        labels: { app: skerry-service }
      spec:
        terminationGracePeriodSeconds: 30
        securityContext: { runAsNonRoot: true, fsGroup: 1000 }
        containers:
          - name: head
            image: &image skerry # the pushed image of deploy/docker/Dockerfile
            command: [start, service]
            env:
              - *ray-token
              # Ray queries a metadata address if it detects a TPU device, and a count skips the
              # detection. In rayStartParams, the autoscaler would treat any count as a TPU group.
              - &no-tpus { name: RAY_OVERRIDE_RESOURCES, value: '{"TPU": 0}' }
              - name: SKERRY_TOKEN
                valueFrom:
                  secretKeyRef: { name: skerry, key: token }
            ports:
              - { name: gcs-server, containerPort: 6379 }
              - { name: skerry, containerPort: 8642 }
            # KubeRay's default probes query Ray's dashboard, which is not installed.
            readinessProbe:
              httpGet: { path: /health, port: 8642 }
            livenessProbe:
              httpGet: { path: /health, port: 8642 }
              initialDelaySeconds: 60
              failureThreshold: 12
            resources:
              requests: &head-size { cpu: "2", memory: 8Gi }
              limits: *head-size
            volumeMounts:
              - { name: runs, mountPath: /data }
        volumes:
          - name: runs
            persistentVolumeClaim: { claimName: skerry-runs }
  workerGroupSpecs:
    - groupName: cpu
      replicas: 1
      minReplicas: 0
      maxReplicas: 20
      rayStartParams: {}
      template:
        spec:
          securityContext: { runAsNonRoot: true }
          containers:
            - name: node
              image: *image
              command: [bash, -c, 'eval "$KUBERAY_GEN_RAY_START_CMD"']
              env: [*ray-token, *no-tpus]
              # No real probe is needed: `ray start --block` exits when the node fails.
              readinessProbe: &alive
                exec: { command: ["true"] }
              livenessProbe: *alive
              resources:
                requests: &node-size { cpu: "4", memory: 8Gi }
                limits: *node-size
---
apiVersion: v1
kind: Service
metadata:
  name: skerry
spec:
  selector: { app: skerry-service }
  ports:
    - { name: http, port: 8642 }
