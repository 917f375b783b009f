# UAV-OVD with the paper's recipe, for GPUs: whole 800 px images, a trunk that trains, RT-DETR-R50's full encoder,
# no one-to-many loss and no namer. Where the paper is silent, the values are those of its predecessor OVA-DETR.
extends: uav-ovd.yaml
namer: ""
encoder_expansion: 1.0
loss_weights: { cls: 1, iou: 2, l1: 5, wasserstein: 1, dense: 0 }
train:
  imgsz: 800
  batch: 8
  freeze: 0
  optimizer: AdamW
  lr0: 0.0001
  weight_decay: 0.0001
  mosaic: 0.0
