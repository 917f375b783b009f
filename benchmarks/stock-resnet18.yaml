# A stock Ultralytics model on the trunk of uav-yolo-n: ResNet-18 under a neck and head of YOLO11n's size.
nc: 10
backbone:
  - [-1, 1, TorchVision, [512, resnet18, null, true, 2, true]] # train_stock.py loads the ImageNet weights.
  - [0, 1, Index, [128, 6]]
  - [0, 1, Index, [256, 7]]
  - [0, 1, Index, [512, 8]]
  - [-1, 1, SPPF, [256, 5]]
head:
  - [-1, 1, nn.Upsample, [null, 2, nearest]]
  - [[-1, 2], 1, Concat, [1]]
  - [-1, 1, C3k2, [128, false]]
  - [-1, 1, nn.Upsample, [null, 2, nearest]]
  - [[-1, 1], 1, Concat, [1]]
  - [-1, 1, C3k2, [64, false]]
  - [-1, 1, Conv, [64, 3, 2]]
  - [[-1, 7], 1, Concat, [1]]
  - [-1, 1, C3k2, [128, false]]
  - [-1, 1, Conv, [128, 3, 2]]
  - [[-1, 4], 1, Concat, [1]]
  - [-1, 1, C3k2, [256, true]]
  - [[10, 13, 16], 1, Detect, [nc]]
