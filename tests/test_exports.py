"""Exports against their sources: every family with random weights, and trained models through the front door."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from contextlib import nullcontext
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import onnx
import pytest
import torch
import yaml
from drawn_scenes import draw_scene
from made_clips import ABSENT
from test_stock_models import local_text_encoders, saved, stock_model  # noqa: F401
from torch import nn
from torch.nn import functional as F
from torchvision.ops import box_iou
from ultralytics import YOLO

from yolo_uav import YOLOUAV, YOLOUAVError
from yolo_uav.cli import main
from yolo_uav.engine.checkpoint import Checkpoint
from yolo_uav.engine.exports.formats import tensorrt
from yolo_uav.engine.exports.rewrites import Traceable
from yolo_uav.errors import ArgumentError, BadFileError
from yolo_uav.nn.config import ModelConfig
from yolo_uav.nn.families import build_network
from yolo_uav.text.vocabulary import Vocabulary

ROOT = Path(__file__).parents[1]
FORMATS = ("onnx", "openvino", "torchscript")
NAMES = ("person", "boat", "car")
FLOAT = {"amp": False, "verbose": False}


@pytest.fixture(scope="module")
def random_model(tiny_clip, tmp_path_factory):
    """Returns a function that saves a tiny model of a family. Its norms have seen some input, so its outputs vary."""
    from conftest import TINY

    def make(name, **changes):
        folder = tmp_path_factory.mktemp("model")
        if not name.startswith("uav"):
            return YOLOUAV(saved(stock_model(name), folder))
        sizes = (
            {"head_convs": 1, "head_width": 32} if "frcnn" in name else {"clip": tiny_clip, "namer": "", "width": 32}
        )
        sizes |= TINY if "ovd" in name or "rtdetr" in name else {}
        (folder / "tiny.yaml").write_text(yaml.safe_dump({"extends": name, **sizes, **changes}))
        config = ModelConfig.from_yaml(folder / "tiny.yaml")
        torch.manual_seed(0)
        network = build_network(config, Vocabulary.build(NAMES, config.text_encoder))
        for module in network.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = 1.0
            elif isinstance(module, nn.Linear) and not module.weight.any():
                nn.init.normal_(module.weight, std=0.05)
        with torch.no_grad():
            network.train().encode(noise(4, 128, 128))
        Checkpoint(network.eval(), trained_on=NAMES).save(folder / "tiny.pt")
        return YOLOUAV(folder / "tiny.pt")

    return make


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """A tiny UAV-OVD that has learnt the drawn scenes."""
    return YOLOUAV(shutil.copy(ROOT / "tests/stored/format-1.pt", tmp_path_factory.mktemp("stored") / "best.pt"))


@pytest.fixture(scope="module")
def exported(stored, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    return {name: Path(shutil.move(stored.export(format=name), folder)) for name in FORMATS}


@pytest.fixture(scope="module")
def scene():
    return draw_scene((500, 330), np.random.default_rng(3))[0]


def noise(*shape):
    return torch.rand(shape[0], 3, *shape[1:], generator=torch.Generator().manual_seed(1))


@torch.no_grad()
def assert_same_candidates(source, export, images, prompts=None):
    """Each prompt's best candidates have a twin. Of random weights' fainter ones, rounding decides which are kept."""
    both = [model.model.detect(images, model.model.resolve(prompts)) for model in (source, export)]
    for ours, theirs in zip(*both, strict=True):
        assert ours.class_scores.shape == theirs.class_scores.shape
        for own, other in zip(ours.class_scores.T, theirs.class_scores.T, strict=True):
            best = own.topk(10).indices
            apart = (ours.boxes_xyxy[best, None] - theirs.boxes_xyxy).abs().amax(-1)
            alike = torch.isclose(own[best, None], other, rtol=0.01, atol=1e-7)
            assert ((apart < 0.2) & alike).any(1).all()
        assert ours.class_scores.any() and ours.boxes_xyxy.std() > 10


def assert_same_results(source, export, image, **arguments):
    (ours,), (theirs,) = (model.predict(image, **FLOAT, **arguments) for model in (source, export))
    assert ours.names == theirs.names and len(ours)
    torch.testing.assert_close(theirs.boxes.data, ours.boxes.data, atol=0.02, rtol=0)


@pytest.mark.parametrize(
    ("name", "formats"),
    [
        ("uav-frcnn.yaml", FORMATS),
        ("uav-rtdetr.yaml", ["torchscript"]),
        ("rtdetr", ["onnx", "torchscript"]),
        ("yolov8n-p6.yaml", ["torchscript"]),
    ],
)
def test_every_family_exports_for_any_size(random_model, name, formats):
    source = random_model(name)
    for format in formats:
        export = YOLOUAV(source.export(format=format))
        assert export.names == source.names
        for shape in [(2, 128, 192)] if name == "rtdetr" else [(2, 64, 128), (1, 448, 64)]:
            assert_same_candidates(source, export, noise(*shape))


@pytest.mark.parametrize("name", ["uav-yolo-n.yaml", "uav-ovd.yaml", "yolov8n-world.yaml"])
def test_new_words_are_exported_as_the_source_finds_them(random_model, name):
    source, prompts = random_model(name), ["Wind Mill", "car", "tent"]
    source.set_classes(prompts)
    export = YOLOUAV(source.export())
    assert export.names == dict(enumerate(prompts))
    assert_same_candidates(source, export, noise(1, 96, 160), ["tent", "boat", "wind-mill"])
    with pytest.raises(ArgumentError, match=r"'pond' is not in .*text_input"):
        export.predict(np.zeros((64, 64, 3), np.uint8), prompts="car,pond")


@pytest.mark.parametrize(
    ("name", "format"),
    [("uav-yolo-n.yaml", "openvino"), ("yolov8n-worldv2.yaml", "torchscript"), ("yoloe-26n-seg.yaml", "onnx")],
)
def test_with_text_as_an_input_prompts_can_change(random_model, name, format):
    source = random_model(name)
    export, images = YOLOUAV(source.export(format=format, text_input=True)), noise(1, 96, 128)
    assert_same_candidates(source, export, images, ["pond", "car", "tent"])
    np.testing.assert_allclose(export.embed_prompts("pond,car")[0], source.embed_prompts("pond,car")[0], atol=1e-6)


def test_a_model_of_two_modalities_keeps_its_sensors_and_its_masks(tiny_clip, tmp_path):
    config = {"extends": "uav-seg-n.yaml", "per_modality": True, "clip": tiny_clip, "namer": "", "width": 16}
    (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(config | {"prototypes": 4}))
    source, folder = YOLOUAV(tmp_path / "tiny.yaml"), shutil.copytree(ROOT / "tests/stored/synth-1", tmp_path / "data")
    (folder / "data.yaml").write_text((folder / "data.yaml").read_text().replace("images/val", "images/train"))
    quick = {"epochs": 1, "batch": 2, "imgsz": 64, "pretrained": False, "val": False, "plots": False}
    source.train(data=folder / "data.yaml", modalities="rgb,depth", project=tmp_path, **quick)
    export = YOLOUAV(source.export(format="openvino"))
    assert export.checkpoint.sensors == source.checkpoint.sensors and export.checkpoint.sensors.names[1] == "depth"
    images = torch.rand(1, sum(source.model.config.inputs.values()), 64, 96)
    assert_same_candidates(source, export, images)
    ours, theirs = (model.model.detect(images, model.model.resolve(None))[0].masks for model in (source, export))
    assert ours.stride == theirs.stride
    torch.testing.assert_close((theirs.prototypes, theirs.weights), (ours.prototypes, ours.weights), atol=1e-3, rtol=0)


def test_a_dense_scene_stays_whole_in_a_fixed_batch(random_model):
    """Every anchor is sure of an object."""
    source = random_model("uav-frcnn.yaml", anchors={"sizes": [8], "ratios": [1]})
    nn.init.constant_(source.model.rpn.head.cls_logits.bias, 5)
    export = YOLOUAV(source.export(imgsz=128, batch=2))
    assert_same_candidates(source, export, noise(3, 128, 128))
    assert len(export.model.detect(noise(1, 128, 128), export.model.resolve(None))[0].objectness) == 8 * 24


@pytest.mark.parametrize("format", FORMATS)
def test_an_export_predicts_in_tiles_with_synonyms_and_parents(stored, exported, scene, format):
    assert_same_results(stored, YOLOUAV(exported[format]), scene, prompts="boat,tennis court,transport")


def test_it_validates_and_tracks(stored, exported, data_yaml, scene):
    export = YOLOUAV(exported["openvino"] / "model.xml")
    scored = {"data": data_yaml, "classes": "ship,vehicle,tennis court", "plots": False, **FLOAT}
    assert export.val(**scored).box.map50 == pytest.approx(stored.val(**scored).box.map50, abs=0.001)
    assert export.to("cpu").device.type == "cpu"
    assert export.checkpoint.holdout == stored.checkpoint.holdout
    first, second = (export.track(scene, persist=True, **FLOAT)[0].boxes.id for _ in range(2))
    assert len(first) and first.equal(second)


def test_a_fixed_size_keeps_the_scale_and_tiles(stored, scene):
    export = YOLOUAV(stored.export(imgsz=160))
    assert_same_results(stored, export, scene[:160, :160])
    found, expected = (len(model.predict(scene, conf=0.4, **FLOAT)[0]) for model in (export, stored))
    assert found >= 0.8 * expected > 0
    with pytest.raises(ArgumentError, match="at most 160 px"):
        export.predict(scene, tile=False)


def test_the_bundled_model_keeps_its_unknowns_and_refuses_words_for_clip(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("yolo_uav.text.clip.load_clip", None)
    with pytest.raises(ArgumentError, match=r"'windmill'.*CLIP"):
        YOLOUAV().export(prompts="car,windmill")
    with pytest.raises(ArgumentError, match=r"'windmill'.*CLIP"):
        YOLOUAV().embed_prompts("car,windmill")
    assert main(["export", "model=uav-yolo-n.pt"]) == 0
    assert [path.name for path in tmp_path.iterdir()] == ["uav-yolo-n.onnx"]
    image = cv2.imread(ROOT / "tests/stored/format-1.png")
    assert_same_results(YOLOUAV(), YOLOUAV("uav-yolo-n.onnx"), image, unknown=True, conf=0.05, prompts="car")


def test_at_predict_clip_names_the_exports_proposals(random_model, tiny_namer, scene):
    source = random_model("uav-yolo-n.yaml", namer=tiny_namer, namer_px=32)
    export = YOLOUAV(source.export(format="torchscript"))
    assert_same_results(source, export, scene[:96, :128], prompts=["grass", ABSENT], conf=0.01, max_det=10)


def test_int8_is_calibrated_on_training_images_and_sends_nothing(data_yaml, tmp_path):
    """In a process of its own, since these libraries report when they are imported, but never under pytest or in CI."""
    script = f"""
import os, sys
def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "urllib.Request"):
        print("network", event, flush=True)
        raise OSError("refused by the test")
sys.addaudithook(watch)
import yolo_uav.engine.exports.int8 as int8
from yolo_uav import YOLOUAV
int8.CROPS, int8.CROP_PX = 8, 160
YOLOUAV().export(format="openvino", int8=True, data={str(data_yaml)!r})
print(os.environ["ORT_DISABLE_TELEMETRY"], "of", os.environ["OPENVINO_TELEMETRY_OPTOUT"])
"""
    kept = ("PATH", "PYTHONPATH", "YOLO_CONFIG_DIR", "OMP_NUM_THREADS", "SYSTEMROOT")
    environment = {key: os.environ[key] for key in kept if key in os.environ} | {"HOME": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, cwd=tmp_path, text=True)
    assert "network" not in output and "1 of 1" in output and "8 training images" in output
    assert not (tmp_path / "intel").exists()
    folder = tmp_path / "uav-yolo-n_int8_openvino_model"
    assert "FakeQuantize" in (folder / "model.xml").read_text()
    image = ROOT / "tests/stored/format-1.png"
    (ours,), (theirs,) = (YOLOUAV(name).predict(image, conf=0.02, **FLOAT) for name in ("uav-yolo-n.pt", folder))
    overlaps, twins = box_iou(ours.boxes.xyxy[:3], theirs.boxes.xyxy).max(1)
    assert len(overlaps) == 3 and overlaps.min() > 0.8 and twins.min() < 5
    assert abs(theirs.boxes.conf[0] - ours.boxes.conf[0]) < 0.05


@pytest.mark.parametrize("format", FORMATS)
def test_ultralytics_refuses_an_export(exported, format, scene):
    with pytest.raises(ValueError, match=r"Open it with yolo_uav\.YOLOUAV"):
        YOLO(exported[format], task="detect").predict(scene)


@pytest.mark.parametrize("mode", ["train", "calibrate", "export", "save"])
def test_an_export_has_no_weights_to_give(exported, mode):
    with pytest.raises(ArgumentError, match="is an export"):
        getattr(YOLOUAV(exported["onnx"]), mode)()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"format": "tflite"}, "Use onnx, openvino, torchscript, engine"),
        ({"format": "onxx"}, "Did you mean 'onnx'"),
        ({"half": True}, "Use format=openvino or engine"),
        ({"format": "engine", "text_input": True}, "only images"),
        ({"format": "engine", "device": "cpu"}, "NVIDIA GPU"),
        ({"opset": 9}, "cannot take this model"),
    ],
)
def test_a_failed_export_says_why_and_leaves_the_last_one(stored, arguments, message):
    last = Path(stored.ckpt_path).with_suffix(".onnx")
    last.write_text("the last")
    before = sorted(last.parent.iterdir())
    with pytest.raises(YOLOUAVError, match=message):
        stored.export(**arguments)
    assert last.read_text() == "the last" and sorted(last.parent.iterdir()) == before


def test_exporting_again_spares_an_open_export_and_the_users_files(random_model):
    source = random_model("uav-frcnn.yaml")
    first = YOLOUAV(folder := Path(source.export(format="openvino")))
    (folder / "notes.txt").write_text("mine")
    source.export(format="openvino", imgsz=64, half=True)
    assert (folder / "notes.txt").read_text() == "mine" and YOLOUAV(folder).model.layout.side_px == 64
    assert_same_candidates(source, first, noise(1, 128, 160))


def test_damaged_and_foreign_files_get_one_error(exported, tmp_path):
    for name in ("onnx", "torchscript"):
        (cut := tmp_path / f"cut.{name}").write_bytes(exported[name].read_bytes()[:5000])
        with pytest.raises(BadFileError, match="damaged export"):
            YOLOUAV(cut)
    model = onnx.load(exported["onnx"])
    facts = json.loads(model.metadata_props[1].value)
    for change, message in [
        (None, "no export of yolo_uav"),
        ({"format_version": 99}, "Upgrade"),
        ({"config": facts["config"] | {"tile_px": 1}}, "tile_px"),
        ({"layout": facts["layout"] | {"batch": 10**9}}, "damaged export"),
        ({"layout": facts["layout"] | {"prompts": {"ship": "x"}, "outputs": []}}, "damaged export"),
    ]:
        onnx.helper.set_model_props(model, {"yolo_uav": json.dumps(facts | change)} if change else {})
        onnx.save(model, tmp_path / "other.onnx")
        with pytest.raises(BadFileError, match=message):
            YOLOUAV(tmp_path / "other.onnx")


class Saves(nn.Module):
    def __init__(self, path):
        super().__init__()
        self.path = path

    def forward(self, x):
        torch.ops.aten.save(x, self.path)
        return x


class SavesOnLoading(Saves):
    @torch.jit.export
    def __getstate__(self):
        return self.path, self.training

    @torch.jit.export
    def __setstate__(self, state: tuple[str, bool]):
        self.path, self.training = state
        torch.ops.aten.save(torch.zeros(1), state[0])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [Saves, SavesOnLoading])
def test_torchscript_that_does_more_than_compute_is_not_run(exported, kind, tmp_path):
    with zipfile.ZipFile(exported["torchscript"]) as archive:
        header = archive.read(next(name for name in archive.namelist() if name.endswith("config.txt")))
    module = torch.jit.script(kind(str(tmp_path / "written")))
    torch.jit.save(module, tmp_path / "other.torchscript", {"config.txt": header})
    with pytest.raises(BadFileError, match="holds code"):
        YOLOUAV(tmp_path / "other.torchscript")
    assert not (tmp_path / "written").exists()


def test_an_engine_goes_through_ultralytics(random_model, monkeypatch):
    """ONNX Runtime stands in for TensorRT, behind Ultralytics' two entry points and in its file layout."""
    import onnxruntime

    def build(onnx_file, output_file, workspace, quantize, shape, metadata):
        assert (workspace, quantize, shape) == (2, 16, (1, 3, 128, 128))
        header = json.dumps(metadata).encode()
        output_file.write_bytes(len(header).to_bytes(4, "little") + header + Path(onnx_file).read_bytes())

    def load(self, weight):
        offset, metadata = self.engine_header(weight)
        self.apply_metadata(metadata)
        self.model = onnxruntime.InferenceSession(weight.read_bytes()[offset:])
        self.output_names = [output.name for output in self.model.get_outputs()]

    def forward(self, images):
        return list(map(torch.from_numpy, self.model.run(sorted(self.output_names), {"images": images.numpy()})))

    source, gpu = random_model("uav-yolo-n.yaml"), torch.device("cuda")
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    with pytest.raises(YOLOUAVError, match="pip install tensorrt"):
        tensorrt._check_machine(gpu)
    fake = SimpleNamespace(__version__="11.0", __spec__=ModuleSpec("tensorrt", None))
    monkeypatch.setitem(sys.modules, "tensorrt", fake)
    monkeypatch.setitem(sys.modules, "modelopt", None)
    with pytest.raises(YOLOUAVError, match="ModelOpt"):
        tensorrt._check_machine(gpu, builds_in_half=True)
    monkeypatch.setattr(tensorrt, "_check_machine", lambda *args: None)
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setattr("ultralytics.utils.export.engine.onnx2engine", build)
    monkeypatch.setattr(tensorrt.TensorRTBackend, "load_model", load)
    monkeypatch.setattr(tensorrt.TensorRTBackend, "forward", forward)
    path = source.export(format="tensorrt", imgsz=128, half=True, workspace=2, device="cpu")
    assert sorted(file.suffix for file in Path(path).parent.iterdir()) == [".engine", ".pt", ".yaml"]
    assert_same_candidates(source, YOLOUAV(path), noise(2, 128, 128))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("size_hw", [(2, 3), (7, 30), (13, 13)])
def test_traced_pooling_is_pytorchs_at_other_sizes(size_hw):
    def pool(x):
        windows = max(x.shape[2] // 4, 1), max(x.shape[3] // 4, 1)
        return F.adaptive_avg_pool2d(x, windows), F.adaptive_avg_pool2d(x, (None, 1)), F.adaptive_max_pool2d(x, 3)

    with Traceable():
        traced = torch.jit.trace(pool, noise(1, 16, 20), check_trace=False)
    torch.testing.assert_close(traced(noise(1, *size_hw)), pool(noise(1, *size_hw)))
