apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: wxb
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: wxb }
