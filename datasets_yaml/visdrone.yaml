# VisDrone2019-DET: drone photos of streets, with many small objects. AISKYEYE team, Tianjin University.
# Reported as CC BY-NC-SA 3.0.
path: VisDrone
format: visdrone
train: VisDrone2019-DET-train
val: VisDrone2019-DET-val
test: VisDrone2019-DET-test-dev
converted: {train: images/train, val: images/val, test: images/test} # Ultralytics' layout, which has no ignored regions.

homepage: https://github.com/VisDrone/VisDrone-Dataset
layout: VisDrone2019-DET-{train,val}/{images,annotations}/, or Ultralytics' images/{train,val}/ and labels/{train,val}/
download: # About 2 GB, from the copies that Ultralytics' own VisDrone.yaml uses.
  - https://github.com/ultralytics/assets/releases/download/v0.0.0/VisDrone2019-DET-train.zip
  - https://github.com/ultralytics/assets/releases/download/v0.0.0/VisDrone2019-DET-val.zip
  - https://github.com/ultralytics/assets/releases/download/v0.0.0/VisDrone2019-DET-test-dev.zip

names: # In the order of the labels' category numbers.
  - pedestrian # Standing or walking.
  - people # In any other pose.
  - bicycle
  - car
  - van
  - truck
  - tricycle
  - awning-tricycle
  - bus
  - motor

parents:
  person: [pedestrian, people]
  vehicle: [car, van, truck, tricycle, awning-tricycle, bus, motor]
