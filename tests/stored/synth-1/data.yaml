format: synth
train: images/train
val: images/val
names: [sedan, SUV, jeep, van, pickup, box truck, truck, trailer, motor, forklift,
  bulldozer, excavator, road roller]
nadir: false
modalities: {rgb: images, depth: depth, normals: normals, segmentation: segmentation}
palette:
  sedan: [70, 209, 228]
  SUV: [230, 136, 198]
  jeep: [3, 177, 32]
  van: [95, 224, 39]
  pickup: [154, 159, 251]
  box truck: [85, 152, 34]
  truck: [10, 160, 82]
  trailer: [129, 235, 107]
  motor: [138, 223, 226]
  forklift: [46, 104, 76]
  bulldozer: [51, 155, 241]
  excavator: [114, 161, 30]
  road roller: [235, 208, 124]
sizes:
  sedan: [4.97, 2.09, 1.5]
  SUV: [5.02, 2.18, 1.84]
  jeep: [4.85, 1.98, 1.95]
  van: [5.7, 2.25, 2.46]
  pickup: [5.81, 2.23, 1.9]
  box truck: [8.14, 2.51, 3.53]
  truck: [8.75, 2.73, 3.0]
  trailer: [16.41, 2.74, 3.97]
  motor: [2.15, 0.76, 1.15]
  forklift: [3.5, 1.39, 2.42]
  bulldozer: [5.76, 3.4, 3.09]
  excavator: [9.16, 2.92, 5.7]
  road roller: [5.66, 2.4, 2.98]
