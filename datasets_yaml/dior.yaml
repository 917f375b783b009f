# DIOR: 23,463 overhead images of 800 x 800 px. Li, Wan, Cheng, Meng and Han (ISPRS J. 2020). See its page for terms.
path: DIOR
format: dior
train: ImageSets/Main/train.txt # To train on both lists: [ImageSets/Main/train.txt, ImageSets/Main/val.txt]
val: ImageSets/Main/val.txt
test: ImageSets/Main/test.txt
nadir: true

homepage: https://gcheng-nwpu.github.io/#Datasets
layout: JPEGImages-trainval/, JPEGImages-test/, 'Annotations/Horizontal Bounding Boxes/*.xml' and ImageSets/Main/*.txt

names: # Matched to the labels whatever their case, spaces and hyphens.
  - airplane
  - airport
  - baseball field
  - basketball court
  - bridge
  - chimney
  - dam
  - expressway service area
  - expressway toll station
  - golf field
  - ground track field
  - harbor
  - overpass
  - ship
  - stadium
  - storage tank
  - tennis court
  - train station
  - vehicle
  - windmill

splits:
  descreg: &novel [airport, basketball court, ground track field, windmill] # The novel classes of DescReg (AAAI 2024).
  leak-free: *novel # OVA-DETR's, for training with DOTA, changes only DOTA's list.
