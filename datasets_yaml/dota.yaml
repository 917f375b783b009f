# DOTA 1.0: large overhead images. Xia et al. (CVPR 2018). For research use.
# Each oriented box is read as the upright box around it, so scores do not compare with those of the oriented task.
path: DOTAv1
format: dota
train: train
val: val
converted: {train: images/train, val: images/val} # Ultralytics' layout, which does not mark difficult objects.
nadir: true

homepage: https://captain-whu.github.io/DOTA/index.html
layout: "{train,val}/{images,labelTxt}/, or Ultralytics' images/{train,val}/ and labels/{train,val}/"
download: https://github.com/ultralytics/assets/releases/download/v0.0.0/DOTAv1.zip # 2 GB, in Ultralytics' layout.

names: # In the order of Ultralytics' converted labels. For DOTA 1.5, add `container crane`.
  - plane
  - ship
  - storage tank
  - baseball diamond
  - tennis court
  - basketball court
  - ground track field
  - harbor
  - bridge
  - large vehicle
  - small vehicle
  - helicopter
  - roundabout
  - soccer ball field
  - swimming pool

parents:
  vehicle: [large vehicle, small vehicle]
  aircraft: [plane, helicopter]

splits:
  descreg: [tennis court, helicopter, soccer ball field, swimming pool] # The novel classes of DescReg (AAAI 2024).
  leak-free: [basketball court, helicopter, ground track field, swimming pool] # OVA-DETR's, for training with DIOR.
