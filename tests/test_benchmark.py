import shutil
import sys

import pytest

from yolo_uav import YOLOUAV
from yolo_uav.cli import main
from yolo_uav.engine import benchmark
from yolo_uav.errors import ArgumentError, MissingExtraError


@pytest.fixture(autouse=True)
def few_rounds(monkeypatch):
    monkeypatch.setattr(benchmark, "MIN_ROUNDS", 1)
    monkeypatch.setattr(benchmark, "MAX_ROUNDS", 1)


def test_each_runtime_gets_its_stages_and_its_score(dior_root, data_yaml, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, source = YOLOUAV(), dior_root / "JPEGImages-trainval"
    table = model.benchmark(source, "openvino", data=data_yaml, fraction=[2, 2], amp=False, conf=0.01, prompts="car")
    assert list(table.index) == ["PyTorch", "OpenVINO", "OpenVINO INT8"]
    assert table[[*benchmark.STAGES, "rest"]].sum(axis=1).tolist() == pytest.approx(table["whole"].tolist())
    assert (table["fps"] * table["whole"]).tolist() == pytest.approx([1000] * 3)
    assert table.loc["OpenVINO", ["boxes", "AP50"]].tolist() == pytest.approx(
        table.loc["PyTorch", ["boxes", "AP50"]].tolist(), rel=0.02
    )
    assert not list(tmp_path.iterdir())


def test_a_missing_runtime_is_named_and_the_users_export_stays(image_path, tmp_path, monkeypatch, log):
    YOLOUAV().save(path := tmp_path / "best.pt")
    theirs = shutil.copy(image_path, tmp_path / "best.torchscript")
    for library in ("onnx", "openvino"):
        monkeypatch.setitem(sys.modules, library, None)
    assert main(["benchmark", f"model={path}", "imgsz=64"]) == 0
    assert "OpenVINO is left out" in log.text
    assert "\nTorchScript " in log.text
    assert theirs.read_bytes() == image_path.read_bytes()
    with pytest.raises(MissingExtraError):
        YOLOUAV(path).benchmark(format="onnx", imgsz=64)


def test_an_export_is_timed_as_it_is(tmp_path):
    YOLOUAV().save(tmp_path / "best.pt")
    exported = YOLOUAV(YOLOUAV(tmp_path / "best.pt").export(format="torchscript"))
    assert list(exported.benchmark(imgsz=64).index) == ["TorchScript"]
    with pytest.raises(ArgumentError, match="cannot be exported"):
        exported.benchmark(format="onnx")
