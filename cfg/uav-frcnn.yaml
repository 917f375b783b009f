# DSR4-Faster R-CNN-AA: a two-stage, closed-set detector for small vehicles of one scale. It starts from random weights.
# To change a line, write a YAML that holds `extends: uav-frcnn.yaml` and that line.
family: frcnn

# The paper's ablation. uav-frcnn-vgg16.yaml is its baseline.
backbone: r4 # or r5, r7, vgg16
se: true # squeeze-and-excitation
downsample: true # DSN: the first convolution strides, in place of the first pooling
anchors: square # one, of the dataset's mean box; or auto; or { sizes: [40], ratios: [1] } in working pixels

# The second stage
pool_cells: 5
head_convs: 2
head_width: 256

tile_px: 1024
iou: 0.5
rare_class_sampling: 0.5
loss_weights: { object: 4, rpn_box: 8, cls: 1, box: 1 }

train:
  lr0: 0.002
  batch: 32
  scale: 0.15
