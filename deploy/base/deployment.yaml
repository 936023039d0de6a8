apiVersion: apps/v1
kind: Deployment
metadata:
  name: wxb
spec:
  # No replicas: the autoscaler owns that number.
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8000"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 35
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: wxb }
      containers:
        - name: wxb
          image: wxb:0.1.0
          ports:
            - { name: http, containerPort: 8000 }
          env:
            - name: WXB_API_KEY
              valueFrom:
                secretKeyRef: { name: wxb, key: api-key, optional: true }
          resources:
            # The CPU limit sets the number of workers. The memory limit fits one worker's worst case.
            requests: { cpu: 500m, memory: 384Mi }
            limits: { cpu: "1", memory: 1536Mi }
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
          lifecycle:
            # Requests still arrive until every node has heard that the pod is going.
            preStop:
              exec: { command: [sleep, "5"] }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
