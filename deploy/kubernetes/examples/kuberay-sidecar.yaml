# Ray's workers write to files and not to the pod's output, so the DaemonSet cannot see them. This
# runs the agent beside each worker, as a native sidecar (Kubernetes 1.29 or later).
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: train
spec:
  headGroupSpec:
    rayStartParams: {num-cpus: "0"}
    template:
      spec:
        containers:
          - {name: ray-head, image: example.com/your-ray-image}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 2
      minReplicas: 2
      maxReplicas: 2
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: ray-worker
              image: example.com/your-ray-image
              resources:
                limits: {nvidia.com/gpu: 8}
              volumeMounts:
                - {name: logs, mountPath: /tmp/ray}
          initContainers:
            # It has no probes: a sidecar's would hold up the worker, or make the pod unready.
            - name: firstfault
              image: example.com/firstfault:0.3.0
              restartPolicy: Always
              command:
                - firstfault-agent
                - --aggregator=firstfault.firstfault.svc:7717
                - --token-file=/etc/firstfault/send
                - --state-dir=/var/lib/firstfault-agent
                # Ray's own job ids start again in each cluster.
                - --job=$(NAMESPACE)/$(CLUSTER)
                - --label=namespace=$(NAMESPACE)
                - --host=$(NODE)
                # The dated folders, and not the link session_latest.
                - /tmp/ray/session_2*/logs/worker-*
              env:
                - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
                - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
                - name: CLUSTER
                  valueFrom: {fieldRef: {fieldPath: "metadata.labels['ray.io/cluster']"}}
              # Equal, so that the sidecar does not lower the pod's QoS class.
              resources:
                requests: {cpu: 250m, memory: 128Mi}
                limits: {cpu: 250m, memory: 128Mi}
              securityContext:
                # The user of Ray's images.
                runAsUser: 1000
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: logs, mountPath: /tmp/ray, readOnly: true}
                - {name: firstfault-state, mountPath: /var/lib/firstfault-agent}
                - {name: firstfault-token, mountPath: /etc/firstfault, readOnly: true}
          volumes:
            - {name: logs, emptyDir: {}}
            - {name: firstfault-state, emptyDir: {}}
            - {name: firstfault-token, secret: {secretName: firstfault-send-token}}
