# HIT-UAV: 2,898 thermal drone images of 640 x 512 px, from 60 to 130 m. Suo et al. (Scientific Data 2023). CC BY 4.0.
path: HIT-UAV
format: hit-uav
train: normal_json/annotations/train.json
val: normal_json/annotations/val.json
test: normal_json/annotations/test.json

homepage: https://github.com/suojiashun/HIT-UAV-Infrared-Thermal-Dataset
layout: normal_json/annotations/{train,val}.json and normal_json/{train,val}/*.jpg

names: [person, car, bicycle, other vehicle]
ignore: [DontCare]

parents:
  vehicle: [car, other vehicle]
