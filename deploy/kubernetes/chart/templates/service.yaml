apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "firstfault.labels" (list . "aggregator") | nindent 4 }}
spec:
  selector: {{- include "firstfault.labels" (list . "aggregator") | nindent 4 }}
  ports:
    - {name: grpc, port: 7717, targetPort: grpc}
    - {name: http, port: 7718, targetPort: http}
