import errno
from pathlib import Path

import numpy as np
import pytest
import torch

from yolo_uav import YOLOUAV, YOLOUAVError
from yolo_uav.errors import BadFileError


def test_a_checkpoint_is_plain_data_and_survives_saving_again(model, best, image_path, tmp_path):
    assert torch.load(best, weights_only=True)["format_version"] == 1
    model.save(tmp_path / "copy.pt")
    assert YOLOUAV(tmp_path / "copy.pt")(image_path)[0].boxes.data.equal(model(image_path)[0].boxes.data)


def test_a_stored_checkpoint_of_format_1_opens_whole():
    """The file and its boxes were written by version 0.1.0, and must never be written again."""
    folder = Path(__file__).parent / "stored"
    model = YOLOUAV(folder / "format-1.pt")
    (result,) = model.predict(folder / "format-1.png", prompts="boat,tennis court,transport", amp=False)
    np.testing.assert_allclose(result.boxes.data, np.loadtxt(folder / "format-1.txt"), atol=0.02)
    assert model.checkpoint.holdout == ("storage tank",)
    assert model.checkpoint.has_seen("vessel")


def test_a_full_disk_leaves_the_last_good_file(model, tmp_path, monkeypatch):
    def fill_up(path, content):
        with path.open("wb") as file:
            file.write(content[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    model.save(path := tmp_path / "last.pt")
    good = path.read_bytes()
    monkeypatch.setattr(Path, "write_bytes", fill_up)
    with pytest.raises(OSError, match="No space"):
        model.save(path)
    assert path.read_bytes() == good
    assert list(tmp_path.iterdir()) == [path]


def test_weights_that_are_not_finite_are_not_saved(model, tmp_path):
    model.model.scores.bias.data.fill_(torch.nan)
    with pytest.raises(YOLOUAVError, match="diverged"):
        model.save(tmp_path / "last.pt")
    assert not list(tmp_path.iterdir())


def test_opening_a_file_runs_none_of_its_code(tmp_path):
    class Toucher:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"format": "yolo_uav", "config": Toucher()}, tmp_path / "x.pt")
    with pytest.raises(BadFileError, match="holds code"):
        YOLOUAV(tmp_path / "x.pt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("change", "message"), [({"format_version": 2}, "Upgrade"), ({"weights": {}}, "damaged")])
def test_newer_and_damaged_checkpoints_are_explained(best, tmp_path, change, message):
    torch.save(torch.load(best, weights_only=True) | change, tmp_path / "x.pt")
    with pytest.raises(BadFileError, match=message):
        YOLOUAV(tmp_path / "x.pt")
