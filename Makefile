PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/yolo_uav predict project="$(CURDIR)/runs" name=demo exist_ok
	@echo "The picture is" runs/demo/*.jpg

test: .venv/installed-dev
	$(BIN)/pytest

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Both of OpenCV's wheels install as cv2. The one with windows does not load without libGL, which servers lack.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable .
	$(BIN)/python -c "import cv2" 2>/dev/null || $(BIN)/pip install --force-reinstall --no-deps opencv-python-headless
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
