apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ffec
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: ffec
