# UEMM-Air in five coarse classes. The paper does not list its own, so this grouping is the project's.
path: UEMM-Air
format: uemm-air
train: SceneImage
val: SceneImage

homepage: https://github.com/1e12Leon/UEMM-Air
layout: SceneImage/*.png and Annotation/*.xml

names: [car, van, truck, motor, construction vehicle]
merge:
  car: [sedan, SUV, jeep]
  truck: [pickup, box truck, trailer]
  construction vehicle: [forklift, bulldozer, excavator, road roller]
