{{- $values := .Values.agent }}
{{- if $values.enabled -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}-agent
  labels: {{- include "firstfault.labels" (list . "agent") | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "firstfault.labels" (list . "agent") | nindent 6 }}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {{- include "firstfault.labels" (list . "agent") | nindent 8 }}
    spec:
      {{- include "firstfault.pod" . | nindent 6 }}
      # Pod logs belong to root, so reading them needs that user but no capability.
      securityContext: {runAsUser: 0, runAsGroup: 0}
      nodeSelector: {{ toJson $values.nodeSelector }}
      tolerations: {{ toJson $values.tolerations }}
      containers:
        - name: agent
          {{- include "firstfault.container" . | nindent 10 }}
          command: [firstfault-agent]
          args:
            - --aggregator={{ .Release.Name }}.{{ .Release.Namespace }}.svc:7717
            - --token-file=/etc/firstfault/tokens/send
            - --state-dir=/var/lib/firstfault-agent
            - --host=$(NODE_NAME)
            - --log-format=json
            {{- if .Values.tlsSecret }}
            - --tls-ca=/etc/firstfault/tls/ca.crt
            {{- end }}
            {{- range $values.extraArgs }}
            - {{ quote . }}
            {{- end }}
            {{- range $values.namespaces | default (list "*") }}
            - {{ $values.podLogs }}/{{ . }}_*/*/*.log
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          resources: {{ toJson $values.resources }}
          volumeMounts:
            - {name: logs, mountPath: {{ $values.podLogs }}, readOnly: true}
            - {name: state, mountPath: /var/lib/firstfault-agent}
            - {name: tokens, mountPath: /etc/firstfault/tokens, readOnly: true}
            {{- if .Values.tlsSecret }}
            - {name: tls, mountPath: /etc/firstfault/tls, readOnly: true}
            {{- end }}
      volumes:
        - {name: logs, hostPath: {path: {{ $values.podLogs }}, type: Directory}}
        - {name: state, hostPath: {path: {{ $values.stateDir }}, type: DirectoryOrCreate}}
        # A node gets neither the read token nor the aggregator's key in its files.
        - name: tokens
          secret: {secretName: {{ quote .Values.tokenSecret }}, items: [{key: send, path: send}]}
        {{- with .Values.tlsSecret }}
        - name: tls
          secret: {secretName: {{ quote . }}, items: [{key: ca.crt, path: ca.crt}]}
        {{- end }}
{{- end }}
