# An overlay to copy: your image, and your models from the ConfigMap wxb-models.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
images:
  - { name: wxb, newName: registry.example.com/wxb, newTag: 0.1.0 }
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: wxb
      spec:
        template:
          spec:
            containers:
              - name: wxb
                env:
                  - { name: WXB_MODELS, value: /models }
                volumeMounts:
                  - { name: models, mountPath: /models, readOnly: true }
            volumes:
              - name: models
                configMap: { name: wxb-models }
