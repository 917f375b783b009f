# The closed-set baseline: UAV-OVD without text, which is RT-DETR on CLIP's ResNet-50.
extends: uav-ovd.yaml
text: false
alignment: false
fusion: false
class_extension: false
points: 4
