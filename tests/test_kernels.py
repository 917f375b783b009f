import subprocess
import sys
import threading

import pytest
import torch
import torch.nn.functional as F
import torchvision
from hypothesis import given, settings
from hypothesis import strategies as st

from yolo_uav import SAMPLE, YOLOUAV
from yolo_uav.engine import lanes
from yolo_uav.engine.hardware import Hardware
from yolo_uav.engine.runtime import Runtime, for_inference
from yolo_uav.nn import winograd
from yolo_uav.nn.backbone import ImageNetTrunk
from yolo_uav.nn.boxes import nms
from yolo_uav.nn.config import ModelConfig
from yolo_uav.nn.families import build_network
from yolo_uav.nn.fused import FusedConv
from yolo_uav.text.vocabulary import Vocabulary


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(1, 4), st.integers(1, 90), st.integers(1, 90), st.booleans(), st.booleans())
def test_winograd_gives_a_convolution_and_its_gradients(count, height, width, biased, channels_last):
    torch.manual_seed(0)
    x, weight, bias = torch.randn(count, 5, height, width), torch.randn(7, 5, 3, 3), torch.randn(7)
    x = x.contiguous(memory_format=torch.channels_last) if channels_last else x
    inputs = [part.requires_grad_() for part in (x, weight, bias)][: 2 + biased]
    found = winograd.convolve(x, weight, bias if biased else None)
    exact, gradient = F.conv2d(*(part.double() for part in inputs), padding=1), torch.randn_like(found)
    pairs = zip(*([y, *torch.autograd.grad(y, inputs, gradient.to(y))] for y in (found, exact)), strict=True)
    for ours, wanted in pairs:
        assert (ours - wanted).abs().max() < 2e-5 * wanted.abs().max()


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("uav-seg-n.yaml", {}),
        ("uav-yolo-n.yaml", {"trunk": "resnet50"}),
        ("uav-fusion-n.yaml", {"inputs": {"rgb": 3, "depth": 1}}),
        ("uav-ovd.yaml", {"trunk_blocks": (1, 2, 1, 1), "trunk_width": 32, "width": 128}),
        ("uav-frcnn.yaml", {}),
        ("yolo26n.yaml", {}),
        ("yolov8n-worldv2.yaml", {}),
    ],
)
@pytest.mark.parametrize("channels_last", [True, False])
def test_a_fused_network_finds_what_the_plain_one_does(name, changes, channels_last):
    torch.manual_seed(0)
    config = ModelConfig.from_yaml(name)
    config = type(config)(**vars(config) | changes)
    network = build_network(config, Vocabulary(("a", "b"), F.normalize(torch.randn(2, 512)))).eval()
    hardware = Hardware(torch.device("cpu"), "fp32", channels_last)
    images = torch.randint(256, (1, 160, 224, sum(config.inputs.values())), dtype=torch.uint8)
    for norm in network.trunk.modules():  # Or the maps of random weights fade to nothing.
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.running_var.fill_(0.3 if config.family == "stock" else 1)
            norm.bias.data.normal_(std=0.1)
    runtime, prompts = Runtime(network, hardware), network.resolve(None)
    assert any(isinstance(layer, FusedConv) for layer in runtime.network.modules())
    (found,) = runtime.detect(images, prompts, 0.0)
    with torch.inference_mode():
        (wanted,) = for_inference(network, hardware).detect(hardware.network_input(images), prompts)
    torch.testing.assert_close(found.objectness.sort().values, wanted.objectness.sort().values, rtol=1e-3, atol=1e-7)
    assert wanted.objectness.std() > 0


def test_a_stock_yaml_may_have_a_bare_convolution_as_a_row(tmp_path):
    rows = "[[-1, 1, Conv, [8, 3, 8]], [-1, 1, nn.Conv2d, [8, 8, 3, 1, same]]]"
    (path := tmp_path / "bare.yaml").write_text(f"backbone: {rows}\nhead: [[[1], 1, Detect, [nc]]]\n")
    (found,) = YOLOUAV(path).predict(SAMPLE, prompts="a", imgsz=64, amp=False, conf=1e-6)
    assert len(found)


@pytest.mark.parametrize("name", ["resnet18", "resnet34", "resnet50"])
def test_a_resnet_is_torchvisions(name):
    theirs, ours = torchvision.models.get_model(name).eval(), ImageNetTrunk(name, "", [32])
    images = torch.rand(1, 3, 64, 64)
    ours._load_whole(theirs.state_dict())
    wanted = torch.nn.Sequential(*list(theirs.children())[:-2])((images - ours.mean) / ours.std)
    torch.testing.assert_close(ours.eval()(images)[0], wanted, atol=1e-4 * float(wanted.detach().max()), rtol=0)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 300), st.integers(1, 5), st.sampled_from([0.0, 0.3, 0.5, 0.7, 1.0]))
def test_few_boxes_are_suppressed_as_torchvision_would(count, classes, most_iou):
    torch.manual_seed(count)
    corners, scores, groups = 100 * torch.rand(count, 2), torch.rand(count), torch.randint(classes, (count,))
    boxes = torch.cat([corners, corners + 0.1 + 40 * torch.rand(count, 2)], dim=1)
    wanted = torchvision.ops.batched_nms(boxes.double(), scores.double(), groups, most_iou)
    assert nms(boxes, scores, most_iou, groups).tolist() == wanted.tolist()


def test_a_plain_predict_imports_no_slow_library(tmp_path):
    words = ["predict", "imgsz=320", f"project={tmp_path}"]
    code = f"import sys; from yolo_uav.cli import main; assert not main({words!r})"
    slow = "{'torchvision', 'torch._dynamo', 'scipy', 'pandas', 'open_clip', 'matplotlib'}"
    subprocess.run([sys.executable, "-c", f"{code}; assert not (slow := {slow} & set(sys.modules)), slow"], check=True)


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_lanes_share_the_cores_and_give_them_back(two_threads):
    both = threading.Barrier(2, timeout=30)

    def work(job):
        if job < 4:
            both.wait()
        return job, torch.get_num_threads(), torch.is_inference_mode_enabled()

    with torch.inference_mode():
        assert lanes.in_lanes(work, range(5)) == [(job, 1 + (job == 4), True) for job in range(5)]
    with pytest.raises(ZeroDivisionError):
        lanes.in_lanes(lambda job: 1 / job, [1, 0])
    seen = []
    later = threading.Thread(target=lambda: seen.append(torch.get_num_threads()))
    later.start()
    later.join()
    assert seen == [torch.get_num_threads()] == [2]
