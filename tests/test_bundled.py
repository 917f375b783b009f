import socket
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from yolo_uav import YOLOUAV
from yolo_uav.cli import main
from yolo_uav.inference.selection import Selection
from yolo_uav.text.vocabulary import Vocabulary

ROOT = Path(__file__).parents[1]


@pytest.fixture
def offline(monkeypatch):
    monkeypatch.setattr("yolo_uav.text.clip.load_clip", None)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *args, **kwargs: pytest.fail("the network was used"))


def test_it_is_small_names_no_folder_and_matches_its_card():
    path, card = ROOT / "weights/uav-yolo-n.pt", (ROOT / "docs/model-card.md").read_text()
    content = torch.load(path, weights_only=True)
    assert path.stat().st_size <= 10_000_000
    assert "/" not in str(content["train_args"])
    assert [name for name in content["vocabulary"]["names"] if name not in card] == []


def test_it_is_the_default_and_needs_no_download(offline, image_path, tmp_path):
    model = YOLOUAV()
    model.set_classes(["car", "boat", "human", "motorcycle", "vehicle", "plane"])
    assert len(model.predict(image_path, conf=0.001)[0])
    assert not len(YOLOUAV().predict(np.full((512, 640, 3), 90, np.uint8))[0])
    assert not len(YOLOUAV().predict(np.full((512, 640, 3), 90, np.uint8), unknown=True)[0])
    assert main(["predict", f"source={image_path}", "visualize", "unknown", f"project={tmp_path}"]) == 0
    assert {path.name for path in (tmp_path / "predict").iterdir()} == {"00097.jpg", "00097_cam.jpg"}


def test_fine_tuning_on_its_own_classes_needs_no_download(offline, quick, data_yaml, dior_root, tmp_path):
    (tmp_path / "plain.yaml").write_text(yaml.safe_dump(yaml.safe_load(data_yaml.read_text()) | {"synonyms": {}}))
    model = YOLOUAV("uav-yolo-n.pt")
    model.train(**quick | {"data": tmp_path / "plain.yaml"}, root=dior_root)
    assert model.checkpoint.train_args["model"] == "uav-yolo-n.pt"
    assert model.checkpoint.has_seen("airplane")


@pytest.mark.parametrize(
    ("scores", "settings", "reported"),
    [
        ([0.9, 0.3, 0.0], {}, [1]),
        ([0.9, 0.3, 0.0], {"agnostic_nms": True}, [1]),
        ([0.9, 0.3, 0.0], {"classes": (0,)}, [0]),
        ([0.9, 0.3, 0.0], {"conf": 0.5}, [0]),
        ([0.9, 0.2, 0.0], {}, [0, 1]),
        ([0.15, 0.2, 0.0], {}, [1]),
        ([0.4, 0.0, 0.9], {}, [2, 0]),
    ],
)
def test_without_prompts_a_parent_gives_way_to_a_child_that_is_reported(scores, settings, reported):
    vocabulary = Vocabulary.build(["vehicle", "car", "ship"], None, parents={"vehicle": ("vehicle", "car")})
    assert not vocabulary.resolve(["vehicle", "car"], None).narrower
    usual = {"conf": 0.1, "iou": 0.5, "max_det": 9, "narrower": vocabulary.resolve(None, None).narrower}
    boxes = torch.tensor([[0.0, 0, 10, 10], [1, 0, 11, 10], [0, 1, 10, 11]])
    assert Selection(**usual | settings).of(boxes, torch.tensor(scores).diag())[:, 5].tolist() == reported
