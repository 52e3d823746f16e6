apiVersion: v1
kind: Service
metadata:
  name: ffec
spec:
  selector:
    app.kubernetes.io/name: ffec
  ports:
    - name: http
      port: 8787
      targetPort: http
