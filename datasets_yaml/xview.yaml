# xView: satellite images at 0.3 m a pixel, 60 classes. Lam et al. (2018). Needs registration; see its page for terms.
path: xView
format: xview
train: xView_train.geojson
val: xView_train.geojson # The published validation set has no labels, so a seeded fifth of these images stands in.
converted: {train: images/autosplit_train.txt, val: images/autosplit_val.txt} # Ultralytics' layout and random split.
nadir: true

homepage: https://challenge.xviewdataset.org
layout: train_images/*.tif and xView_train.geojson

names: # In the order of the labels' `type_id`, with abbreviations spelt out for the text encoder.
  - fixed-wing aircraft
  - small aircraft
  - cargo plane
  - helicopter
  - passenger vehicle
  - small car
  - bus
  - pickup truck
  - utility truck
  - truck
  - cargo truck
  - truck tractor with box trailer
  - truck tractor
  - trailer
  - truck tractor with flatbed trailer
  - truck tractor with liquid tank
  - crane truck
  - railway vehicle
  - railway passenger car
  - cargo car
  - flat car
  - tank car
  - locomotive
  - maritime vessel
  - motorboat
  - sailboat
  - tugboat
  - barge
  - fishing vessel
  - ferry
  - yacht
  - container ship
  - oil tanker
  - engineering vehicle
  - tower crane
  - container crane
  - reach stacker
  - straddle carrier
  - mobile crane
  - dump truck
  - haul truck
  - scraper or tractor
  - front loader or bulldozer
  - excavator
  - cement mixer
  - ground grader
  - hut or tent
  - shed
  - building
  - aircraft hangar
  - damaged building
  - facility
  - construction site
  - vehicle lot
  - helipad
  - storage tank
  - shipping container lot
  - shipping container
  - pylon
  - tower

parents:
  fixed-wing aircraft: [small aircraft, cargo plane]
  passenger vehicle: [small car, bus]
  truck: [pickup truck, utility truck, cargo truck, truck tractor with box trailer, truck tractor, trailer,
          truck tractor with flatbed trailer, truck tractor with liquid tank]
  railway vehicle: [railway passenger car, cargo car, flat car, tank car, locomotive]
  maritime vessel: [motorboat, sailboat, tugboat, barge, fishing vessel, ferry, yacht, container ship, oil tanker]
  engineering vehicle: [crane truck, tower crane, container crane, reach stacker, straddle carrier, mobile crane,
                        dump truck, haul truck, scraper or tractor, front loader or bulldozer, excavator, cement mixer,
                        ground grader]
  building: [hut or tent, shed, aircraft hangar, damaged building, facility]

splits: # The novel classes of DescReg (AAAI 2024).
  descreg: &novel [helicopter, bus, pickup truck, truck tractor with box trailer, maritime vessel, motorboat, barge,
                   reach stacker, mobile crane, scraper or tractor, excavator, shipping container lot]
  leak-free: *novel # OVA-DETR's, for training with DOTA, changes only DOTA's list.
