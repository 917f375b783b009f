#!/usr/bin/env bash
# Runs the CUDA paths and times them beside the peer. Needs no download.
# Usage: benchmarks/gpu.sh OUTPUT_FOLDER [NWPU_FOLDER]
set -euo pipefail
cd "$(dirname "$0")/.."
out=$(realpath -m "$1")
common=(data=dior.yaml root="$out/DIOR" device=0 project="$out" plots=False)

python examples/drawn_scenes.py "$out/DIOR"
printf 'extends: uav-yolo-n.yaml\ntext: false\nalignment: false\nclass_extension: false\n' >"$out/closed-yolo.yaml"
for model in uav-rtdetr.yaml uav-frcnn.yaml "$out/closed-yolo.yaml" yolo26n.yaml rtdetr-l.yaml; do
  for amp in True fp16 False; do
    name=$(basename "$model" .yaml)-$amp
    python -m yolo_uav train model="$model" pretrained=False time=0.008 amp=$amp name="$name" "${common[@]}"
    python -m yolo_uav val model="$out/$name/weights/best.pt" amp=$amp "${common[@]}"
    python -m yolo_uav val model="$out/$name/weights/best.pt" amp=$amp unknown=msp "${common[@]}"
  done
done
best="$out/closed-yolo-True/weights/best.pt"
python -m yolo_uav track model="$best" source="$out/DIOR/JPEGImages-trainval" device=0 project="$out" save=False
for format in torchscript onnx $(python -c 'import tensorrt' 2>/dev/null && echo engine); do
  python -m yolo_uav export model="$best" format=$format device=0
  python -m yolo_uav val model="${best%.pt}.$format" "${common[@]}"
done
if [ "$(nvidia-smi -L | wc -l)" -gt 1 ]; then
  python -m yolo_uav train model="$best" data=dior.yaml root="$out/DIOR" device=0,1 time=0.008 project="$out" name=two
fi
# These train and prompt the text-guided models, on a CLIP that they make.
python -m pytest tests/test_predict_and_val.py tests/test_checkpoint.py tests/test_uav_yolo.py tests/test_new_words.py \
  tests/test_fusion.py tests/test_masks.py
python -m yolo_uav benchmark device=0
python benchmarks/predict_speed.py uav-yolo-n.pt yolo_uav/sample.jpg "$out/peers"
if [ $# -gt 1 ]; then
  python -m yolo_uav train model=uav-rtdetr.yaml pretrained=False data=nwpu.yaml root="$2" time=0.05 \
    device=0 project="$out" name=nwpu
fi
