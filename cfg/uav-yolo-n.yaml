# uav-yolo at its smallest scale.
extends: uav-yolo.yaml
