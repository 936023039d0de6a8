apiVersion: v1
kind: Service
metadata:
  name: wxb
spec:
  ports:
    - { name: http, port: 80, targetPort: http }
