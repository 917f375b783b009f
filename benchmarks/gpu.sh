#!/usr/bin/env bash
# Runs the CUDA paths and times them beside the peer. Needs no download.
# Usage: benchmarks/gpu.sh OUTPUT_FOLDER [NWPU_FOLDER]     DEVICE=cpu tries the script itself.
set -euo pipefail
cd "$(dirname "$0")/.."
out=$(realpath -m "$1")
common=(data=dior.yaml root="$out/DIOR" device="${DEVICE:-0}" project="$out" plots=False)

python examples/drawn_scenes.py "$out/DIOR"
for amp in True fp16 False; do
  python -m yolo_uav train model=uav-rtdetr.yaml pretrained=False time=0.015 amp=$amp name="amp-$amp" "${common[@]}"
  python -m yolo_uav val model="$out/amp-$amp/weights/best.pt" amp=$amp "${common[@]}"
done
python -m pytest tests/test_predict_and_val.py tests/test_checkpoint.py
python benchmarks/predict_speed.py
if [ $# -gt 1 ]; then
  python -m yolo_uav train model=uav-rtdetr.yaml pretrained=False data=nwpu.yaml root="$2" time=0.05 \
    device="${DEVICE:-0}" project="$out" name=nwpu
fi
