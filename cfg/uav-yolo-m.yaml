# uav-yolo on ResNet-50.
extends: uav-yolo.yaml
trunk: resnet50
trunk_weights: timm/resnet50.a1_in1k
trunk_stride: 32
width: 128
depth: 2
