PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

# Draws a small dataset in DIOR's layout, trains UAV-OVD on it for three minutes, and prompts it on a validation image.
demo: .venv/installed
	rm -rf runs/demo
	$(BIN)/python examples/drawn_scenes.py runs/demo/DIOR
	$(BIN)/yolo_uav train model=uav-ovd.yaml data=dior.yaml root=runs/demo/DIOR time=0.05 project="$(CURDIR)/runs/demo"
	$(BIN)/yolo_uav predict model=runs/demo/train/weights/best.pt source=runs/demo/DIOR/JPEGImages-trainval/00219.jpg \
		prompts="boat,oil tank,tennis court,car" project="$(CURDIR)/runs/demo"

test: .venv/installed
	$(BIN)/pytest

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
