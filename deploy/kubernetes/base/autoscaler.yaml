apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: ffec
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: ffec
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: 80
  behavior:
    # A pod that goes takes its warm memo with it, so shrink slowly.
    scaleDown:
      stabilizationWindowSeconds: 600
      policies:
        - {type: Pods, value: 1, periodSeconds: 180}
