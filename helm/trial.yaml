# One Postgres and one NATS to try the chart on. Their data goes with the pod.
# Both take the key `password` of the Secret `goalpost`; docs/deployment.md shows how to make it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: trial
data:
  nats.conf: |
    authorization { user: goalpost, password: $PASSWORD }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: trial
spec:
  strategy: { type: Recreate }
  selector:
    matchLabels: { app.kubernetes.io/name: goalpost-trial }
  template:
    metadata:
      labels: { app.kubernetes.io/name: goalpost-trial }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: postgres
          image: postgres:17
          env:
            - { name: POSTGRES_USER, value: goalpost }
            - { name: PGDATA, value: /data/postgres }
            - name: POSTGRES_PASSWORD
              valueFrom: { secretKeyRef: { name: goalpost, key: password } }
          readinessProbe: { tcpSocket: { port: 5432 } }
          volumeMounts: [{ name: data, mountPath: /data }]
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
        - name: nats
          image: nats:2.10
          args: [--config, /config/nats.conf]
          env:
            - name: PASSWORD
              valueFrom: { secretKeyRef: { name: goalpost, key: password } }
          readinessProbe: { tcpSocket: { port: 4222 } }
          volumeMounts: [{ name: config, mountPath: /config }]
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
      volumes:
        - { name: data, emptyDir: {} }
        - { name: config, configMap: { name: trial } }
---
apiVersion: v1
kind: Service
metadata:
  name: trial
spec:
  selector: { app.kubernetes.io/name: goalpost-trial }
  ports:
    - { name: postgres, port: 5432 }
    - { name: nats, port: 4222 }
