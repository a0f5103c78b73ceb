# A two-node torchrun Job with the agent as a native sidecar (Kubernetes 1.29 or later), which reads
# a copy of its console. The same initContainers and volumes fit a PyTorchJob or a JobSet.
apiVersion: v1
kind: Service
metadata:
  name: train
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {batch.kubernetes.io/job-name: train}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    spec:
      restartPolicy: Never
      subdomain: train
      containers:
        - name: trainer
          image: example.com/your-training-image
          command:
            - bash
            - -c
            - |
              exec > >(tee -a /logs/console.log) 2>&1
              torchrun --nnodes=2 --nproc-per-node=gpu --node-rank="$JOB_COMPLETION_INDEX" \
                --master-addr=train-0.train --tee=3 train.py &
              trap 'kill $!' TERM
              # A signal ends the first wait. The pause lets tee pass on the launcher's summary.
              wait $! || wait $!
              status=$? && sleep 1 && exit $status
          resources:
            limits: {nvidia.com/gpu: 8}
          volumeMounts:
            - {name: logs, mountPath: /logs}
      initContainers:
        # It has no probes: a sidecar's would hold up the trainer, or make the pod unready.
        - name: firstfault
          image: example.com/firstfault:0.3.0
          restartPolicy: Always
          command:
            - firstfault-agent
            - --aggregator=firstfault.firstfault.svc:7717
            - --token-file=/etc/firstfault/send
            - --state-dir=/var/lib/firstfault-agent
            - --job=$(NAMESPACE)/$(JOB)
            - --label=namespace=$(NAMESPACE)
            - --host=$(NODE)
            - /logs
          env:
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - name: JOB
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/job-name']"}}
          # Equal, so that the sidecar does not lower the pod's QoS class.
          resources:
            requests: {cpu: 250m, memory: 128Mi}
            limits: {cpu: 250m, memory: 128Mi}
          securityContext:
            # The trainer's user, so that it may read the trainer's files.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: logs, mountPath: /logs, readOnly: true}
            - {name: firstfault-state, mountPath: /var/lib/firstfault-agent}
            - {name: firstfault-token, mountPath: /etc/firstfault, readOnly: true}
      volumes:
        - {name: logs, emptyDir: {}}
        - {name: firstfault-state, emptyDir: {}}
        - {name: firstfault-token, secret: {secretName: firstfault-send-token}}
