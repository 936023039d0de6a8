# An overlay to copy, for models too large for a ConfigMap, as every one with an encoder is.
# They come from the PersistentVolumeClaim wxb-models, which all pods must be able to mount.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../own-models
patches:
  - target: { kind: Deployment, name: wxb }
    patch: |
      - op: replace
        path: /spec/template/spec/volumes/0
        value:
          name: models
          persistentVolumeClaim: { claimName: wxb-models, readOnly: true }
