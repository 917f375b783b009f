"""A CLIP and a detector small enough to train in seconds, and a dataset for them. Nothing here needs the network."""

import os
import tempfile
from pathlib import Path

import pytest
import yaml
from filelock import FileLock

# Ultralytics writes its settings file as it is imported.
SETTINGS_FOLDER = tempfile.TemporaryDirectory()
os.environ["YOLO_CONFIG_DIR"] = SETTINGS_FOLDER.name
# Models this small gain more from pytest's two processes than from threads.
os.environ["OMP_NUM_THREADS"] = os.environ["LOKY_MAX_CPU_COUNT"] = "1"

TINY = {
    "trunk_blocks": [1, 1, 1, 1],
    "trunk_width": 8,
    "width": 32,
    "heads": 2,
    "feedforward": 64,
    "encoder_depth": 1,
    "decoder_schedule": [1, 1, 1],
    "points": 4,
    "queries": 60,
    "new_word_queries": 30,
    "denoising_queries": 40,
    "tile_px": 256,
}
NAMES = ["storage tank", "tennis court", "ship", "vehicle"]
# The second process must have work until the first has made `trained_run`, and short files at the end even them out.
SLOW_FILES = (
    *("training", "stock_models", "new_words", "many_processes", "frcnn_and_unknowns", "uav_yolo"),
    *("exports", "fusion", "masks"),
)


def pytest_configure(config):
    config.option.loadscopereorder = False  # xdist would start with the files that have the most tests.


def pytest_collection_modifyitems(items):
    places = {f"test_{name}": place for place, name in enumerate(SLOW_FILES)}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """Returns a function that gives the path that `make` returns, and calls it in only one of pytest's processes."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own

    def path_of(name, make):
        with FileLock(shared / f"{name}.lock"):
            if not (note := shared / f"{name}.txt").exists():
                note.write_text(str(make()), encoding="utf-8")
            return note.read_text(encoding="utf-8")

    return path_of


@pytest.fixture(scope="session")
def tiny_clip(made_once, tmp_path_factory):
    from made_clips import resnet_clip

    sizes = TINY["trunk_blocks"], TINY["trunk_width"]
    return made_once("clip", lambda: resnet_clip(tmp_path_factory.mktemp("clip"), *sizes))


@pytest.fixture(scope="session")
def tiny_namer(made_once, tmp_path_factory):
    from made_clips import clip_of_drawn_objects

    return made_once("namer", lambda: clip_of_drawn_objects(tmp_path_factory.mktemp("namer")))


@pytest.fixture(scope="session")
def tiny_yaml(tiny_clip, tiny_namer, tmp_path_factory):
    """Returns a function that writes a tiny version of a shipped model YAML."""

    def write(base="uav-ovd.yaml", **changes):
        path = tmp_path_factory.mktemp("model") / "tiny.yaml"
        sizes = {"width": 32, "tile_px": 256} if "yolo" in base else TINY
        clips = {"clip": tiny_clip, "namer": "" if "paper" in base else tiny_namer, "namer_px": 32}
        path.write_text(yaml.safe_dump({"extends": base, **clips, **sizes, **changes}))
        return path

    return write


@pytest.fixture(scope="session")
def small_frcnn(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "small.yaml"
    path.write_text("extends: uav-frcnn.yaml\nhead_convs: 0\nhead_width: 64\n")
    return path


@pytest.fixture(scope="session")
def dior_root(tmp_path_factory):
    from drawn_scenes import write_dataset

    root = tmp_path_factory.mktemp("data") / "DIOR"
    write_dataset(root, train=96, val=12, side_px=160)
    return root


@pytest.fixture(scope="session")
def data_yaml(dior_root):
    content = {
        "path": "DIOR",
        "format": "dior",
        "train": "ImageSets/Main/train.txt",
        "val": "ImageSets/Main/val.txt",
        "names": NAMES,
        "nadir": True,
        "synonyms": {"ship": ["boat", "vessel"], "vehicle": ["car"], "storage tank": ["oil tank"]},
        "parents": {"transport": ["ship", "vehicle"]},
        "splits": {"novel": ["storage tank"]},
    }
    path = dior_root.parent / "scenes.yaml"
    path.write_text(yaml.safe_dump(content))
    return path


@pytest.fixture(scope="session")
def learn(data_yaml, tmp_path_factory):
    """Returns a function that trains a model YAML for long enough to find the drawn objects."""
    from yolo_uav import YOLOUAV

    def train(config, **changes):
        model = YOLOUAV(config)
        arguments = {"epochs": 30, "batch": 8, "lr0": 0.003, "scale": 0.1, "mosaic": 0.0, "val": False, "plots": False}
        arguments |= {"data": data_yaml, "pretrained": False, "project": tmp_path_factory.mktemp("runs")}
        model.train(**arguments | changes)
        return model

    return train


@pytest.fixture(scope="session")
def trained_run(made_once, learn, tiny_yaml):
    return Path(made_once("run", lambda: learn(tiny_yaml(), plots=True).trainer.save_dir))


@pytest.fixture
def best(trained_run):
    return trained_run / "weights" / "best.pt"


@pytest.fixture
def model(best):
    from yolo_uav import YOLOUAV

    return YOLOUAV(best)


@pytest.fixture(scope="session")
def finder_model():
    """With a scaling of its own, on which the views that tests count depend."""
    from dataclasses import replace

    from yolo_uav import YOLOUAV
    from yolo_uav.data.scaling import Scaling

    model = YOLOUAV()
    model.checkpoint = replace(model.checkpoint, scaling=Scaling(large_px=288, whole_factor=0.456))
    return model


@pytest.fixture
def finder(finder_model, monkeypatch):
    """The bundled model with a stand-in for its network. `seen` lists the views that it was shown."""
    from made_sources import squares_in

    def detect(self, images, prompts, conf):
        finder_model.seen.extend(image.shape[:2] for image in images)
        return [squares_in(image) for image in images.numpy()]

    monkeypatch.setattr("yolo_uav.engine.runtime.Runtime.detect", detect)
    finder_model.seen = []
    finder_model.set_classes(["car", "van"])
    yield finder_model
    finder_model.set_classes(None)


@pytest.fixture
def image_path(dior_root):
    return dior_root / "JPEGImages-trainval" / "00097.jpg"


@pytest.fixture
def quick(data_yaml, tmp_path):
    """Arguments for a run of a few steps."""
    return {"data": data_yaml, "epochs": 1, "fraction": [16, 4], "plots": False, "project": tmp_path}


@pytest.fixture
def log(caplog):
    """`caplog`, attached to Ultralytics' logger, which passes nothing on to the root."""
    from ultralytics.utils import LOGGER

    LOGGER.addHandler(caplog.handler)
    yield caplog
    LOGGER.removeHandler(caplog.handler)
