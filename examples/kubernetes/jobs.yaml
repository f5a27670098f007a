# Not run by this project's tests. Each job is created once the one before it is complete: see README.md.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: midfuzz-runs
  labels: {stage: record}
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 10Gi}
---
# The sandbox needs user namespaces, which most clusters forbid. This keeps the target off the network all the same.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: midfuzz
  labels: {stage: record}
spec:
  podSelector:
    matchLabels: {app: midfuzz}
  policyTypes: [Ingress, Egress]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: midfuzz-record
  labels: {stage: record}
spec:
  backoffLimit: 0
  template:
    metadata:
      labels: {app: midfuzz}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000}
      volumes: [{name: runs, persistentVolumeClaim: {claimName: midfuzz-runs}}]
      containers:
        - name: midfuzz
          image: midfuzz-mosquitto
          args: [record, campaign.yaml, --out, /runs/recording]
          volumeMounts: [{name: runs, mountPath: /runs}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: midfuzz-shards
  labels: {stage: shards}
spec:
  completionMode: Indexed
  completions: 8
  parallelism: 8
  backoffLimit: 16
  # One writer for each shard's folder at a time.
  podReplacementPolicy: Failed
  template:
    metadata:
      labels: {app: midfuzz}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000}
      volumes: [{name: runs, persistentVolumeClaim: {claimName: midfuzz-runs}}]
      containers:
        - name: midfuzz
          image: midfuzz-mosquitto
          # Status 1 means findings, which is no failure of the pod.
          command: [sh, -c, 'midfuzz "$@"; [ $? -le 1 ]', sh]
          args: [run, campaign.yaml, --recording, /runs/recording, --shard, auto/8, --out, "/runs/shards/{shard}", --jobs, "1", --time, 1h]
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 3Gi}
          volumeMounts: [{name: runs, mountPath: /runs}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: midfuzz-merge
  labels: {stage: merge}
spec:
  backoffLimit: 0
  template:
    metadata:
      labels: {app: midfuzz}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000}
      volumes: [{name: runs, persistentVolumeClaim: {claimName: midfuzz-runs}}]
      containers:
        - name: midfuzz
          image: midfuzz-mosquitto
          command: [sh, -c, 'midfuzz merge /runs/shards/* --out /runs/merged; [ $? -le 1 ]']
          volumeMounts: [{name: runs, mountPath: /runs}]
