# uav-yolo on the whole of ResNet-18.
extends: uav-yolo.yaml
trunk_stride: 32
width: 96
depth: 2
