# BIT-VEHICLE10: 1920 x 1080 renders of ten large vehicles from 150 m or 300 m, from the open-set Faster R-CNN paper.
# No copy was found, so this layout, plain Pascal VOC, is unconfirmed. The classes are taken from the training labels.
path: BIT-VEHICLE10
format: voc
train: ImageSets/Main/train.txt
val: ImageSets/Main/val.txt
test: ImageSets/Main/test.txt
nadir: true

layout: JPEGImages/, Annotations/ and ImageSets/Main/{train,val}.txt. `yolo_uav synth preset=vehicle-300` renders such data
