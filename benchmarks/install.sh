#!/usr/bin/env bash
# Installs a wheel, then the repository's git URL, into a new environment outside the checkout. Runs the main job with
# each, and times `yolo_uav --help`.
# Usage: benchmarks/install.sh NEW_FOLDER
set -euo pipefail
repository=$(realpath "$(dirname "$0")/..")
mkdir "$1"
cd "$1"
python3 -m venv venv
venv/bin/pip wheel --quiet --no-deps "$repository"

for source in ./*.whl "git+file://$repository"; do
  venv/bin/pip install --quiet "$source"
  [ -d DIOR ] || venv/bin/python "$repository/examples/drawn_scenes.py" DIOR
  venv/bin/yolo_uav train model=uav-ovd.yaml data=dior.yaml root=DIOR epochs=1 fraction=[16,4] project="$PWD" exist_ok
  venv/bin/yolo_uav predict model=train/weights/best.pt source=DIOR/JPEGImages-trainval/00000.jpg project="$PWD"
  venv/bin/yolo_uav predict source=DIOR/JPEGImages-trainval/00000.jpg project="$PWD" # The bundled weights.
  TIMEFORMAT="$source works, and --help takes %R s"
  time venv/bin/yolo_uav --help >/dev/null
  venv/bin/pip uninstall --quiet --yes yolo_uav
done
