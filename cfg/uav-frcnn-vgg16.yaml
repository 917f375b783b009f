# The open-set paper's baseline: Faster R-CNN on VGG16, with the original nine anchors.
extends: uav-frcnn.yaml
backbone: vgg16
se: false
downsample: false
anchors: { sizes: [128, 256, 512], ratios: [0.5, 1, 2] }
