"""`synth` in real Blender. Set YOLO_UAV_BLENDER to test another one, such as a Python that has bpy."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from made_models import write_gltf, write_obj
from pycocotools import mask as coco_masks
from ultralytics.data.utils import check_det_dataset

from yolo_uav import YOLOUAV, YOLOUAVError, annotate, synthesize
from yolo_uav.cli import main
from yolo_uav.data.reading import read_split
from yolo_uav.data.spec import load_spec
from yolo_uav.geo.camera import Camera
from yolo_uav.synth.rendering.blender import find_blender

SMALL = {"imgsz": 320, "scene_frames": 3, "grounds": "desert", "light": "day,night"}
STORED = Path(__file__).parents[1] / "stored" / "synth-1"


@pytest.fixture(scope="module")
def blender():
    try:
        find_blender()
    except YOLOUAVError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def rendered(blender, tmp_path_factory):
    return synthesize(frames=6, out=tmp_path_factory.mktemp("synth") / "flights", **SMALL).parent


def frames_of(root):
    for path in sorted(root.glob("records/*/*.json")):
        folders = "depth", "normals", "segmentation", "instances"
        images = {f: cv2.imread(str(root / f / path.parent.name / f"{path.stem}.png"), -1) for f in folders}
        yield json.loads(path.read_text()), images


def camera_of(flight, image):
    position = flight["east_m"], flight["north_m"], flight["altitude_m"]
    return Camera(image.shape[1::-1], flight["fov_deg"], position, flight["yaw_deg"], flight["pitch_deg"])


def points_of(record, depth):
    camera = camera_of(record["flight"], depth)
    rays = camera.rays(np.arange(depth.shape[1]), np.arange(depth.shape[0])[:, None])
    return (rays * depth / 100).transpose(1, 2, 0) + camera.position_m


def test_depth_normals_and_pose_agree_on_the_ground(rendered):
    for record, images in frames_of(rendered):
        heights = points_of(record, images["depth"])[..., 2]
        near = images["depth"] < 20_000
        ground = near & (np.abs(heights) < 0.015)
        assert heights[near].min() > -0.03 and ground.sum() > 0.3 * near.sum()
        tilt = np.radians(-record["flight"]["pitch_deg"])
        normal_rgb = np.median(images["normals"][ground], axis=0)[::-1] / 127.5 - 1
        assert normal_rgb == pytest.approx([0, np.cos(tilt), np.sin(tilt)], abs=0.01)
        assert heights[images["instances"] > 0].max() < 6


def test_labels_and_masks_are_the_same_pixels(rendered):
    palette, count = load_spec(rendered).options["palette"], 0
    for record, images in frames_of(rendered):
        assert {item["track"] for item in record["objects"]} == set(np.unique(images["instances"])) - {0}
        assert not images["segmentation"][images["instances"] == 0].any()
        for item in record["objects"]:
            own, count = images["instances"] == item["track"], count + 1
            assert (coco_masks.decode(item["segmentation"]) == own).all()
            assert item["bbox"] == list(cv2.boundingRect(own.astype(np.uint8))) and item["area"] == own.sum()
            assert (images["segmentation"][own] == list(map(int, palette[item["class"]]))[::-1]).all()
    assert count > 12


def test_it_is_split_by_scene_and_lit_as_it_says(rendered):
    train, val = (read_split(load_spec(rendered), split) for split in ("train", "val"))
    assert ({s.sequence for s in train}, {s.sequence for s in val}) == ({"s0000"}, {"s0001"})
    assert (train[0].scene, val[0].scene["light"]) == ({"ground": "desert", "light": "day"}, "night")
    assert cv2.imread(str(train[0].path)).mean() > 2 * cv2.imread(str(val[0].path)).mean()


def test_it_trains_and_has_the_same_boxes_for_ultralytics(rendered, tiny_yaml, tmp_path):
    model = YOLOUAV(tiny_yaml("uav-yolo-n.yaml", namer=""))
    model.train(data=rendered / "data.yaml", epochs=1, pretrained=False, plots=False, project=tmp_path)
    assert list(model.names.values()) == list(check_det_dataset(rendered / "data.yaml")["names"].values())
    as_text = tmp_path / "text.yaml"
    as_text.write_text((rendered / "data.yaml").read_text().replace("format: synth", "format: yolo"))
    for ours, theirs in zip(*(read_split(load_spec(y, rendered), "train") for y in (rendered, as_text)), strict=True):
        assert theirs.boxes_xyxy == pytest.approx(ours.boxes_xyxy, abs=0.01)


def test_annotate_finds_the_rendered_instances(rendered, tmp_path):
    coco = json.loads(annotate(data="uemm-air.yaml", root=rendered, out=tmp_path).read_text())
    hits = []
    for image, (record, _) in zip(coco["images"], frames_of(rendered), strict=True):
        found = [item["segmentation"] for item in coco["annotations"] if item["image_id"] == image["id"]]
        truth = [item["segmentation"] for item in record["objects"] if item["area"] >= 40]
        hits += list(np.max(coco_masks.iou(found, truth, [0] * len(truth)), axis=0) > 0.5) if truth else []
    assert len(hits) > 8 and np.mean(hits) > 0.9


def test_an_interrupted_run_continues_to_the_same_files(rendered, tmp_path):
    out = shutil.copytree(rendered, tmp_path / "again")
    for path in out.glob("*/val/s0001_0002.*"):
        path.unlink() if path.suffix == ".json" else path.write_bytes(b"cut off")
    kept = (out / "images/val/s0001_0001.jpg").stat().st_mtime_ns
    synthesize(frames=6, out=out, **SMALL)
    assert (out / "images/val/s0001_0001.jpg").stat().st_mtime_ns == kept
    assert all(path.read_bytes() == (out / path.relative_to(rendered)).read_bytes() for path in rendered.rglob("*.*"))
    with pytest.raises(YOLOUAVError, match="begun with seed=0, not 1"):
        synthesize(frames=6, out=out, seed=1, **SMALL)


def test_a_video_keeps_identities_while_traffic_moves(blender, tmp_path):
    arguments = {"frames": 3, "scene_frames": 3, "fps": 2, "imgsz": 320, "grounds": "highway", "seed": 3}
    root = synthesize(video=True, out=tmp_path / "video", **arguments).parent
    video = cv2.VideoCapture(str(root / "videos/train/s0000.mp4"))
    assert (video.get(cv2.CAP_PROP_FRAME_COUNT), video.get(cv2.CAP_PROP_FPS)) == (3, 2)
    tracks = []
    for record, images in frames_of(root):
        points, whole = points_of(record, images["depth"]), [o for o in record["objects"] if o["area"] > 15]
        tracks.append({o["track"]: (o["class"], points[images["instances"] == o["track"]].mean(0)) for o in whole})
    both = [(tracks[0][number], tracks[1][number]) for number in tracks[0].keys() & tracks[1].keys()]
    assert all(before[0] == after[0] for before, after in both)
    assert 4 < max(np.linalg.norm(after[1] - before[1]) for before, after in both) < 18


def test_users_models_become_classes_at_their_size_and_colour(blender, tmp_path):
    write_gltf(tmp_path / "models" / "Kiosk" / "a.gltf")
    write_obj(tmp_path / "models" / "old_crate_3m.obj", scale=100)
    root = synthesize(models=tmp_path / "models", frames=3, out=tmp_path / "out", **SMALL).parent
    spec, seen = load_spec(root), set()
    assert spec.names[13:] == ("Kiosk", "old crate")
    for (record, images), sample in zip(frames_of(root), read_split(spec, "train"), strict=True):
        for item in (item for item in record["objects"] if item["class"] in spec.names[13:] and item["area"] > 20):
            own = images["instances"] == item["track"]
            blue, _, red = np.median(cv2.imread(str(sample.path))[own], axis=0)
            assert red > 1.3 * blue and points_of(record, images["depth"])[own, 2].max() == pytest.approx(2, abs=0.3)
            seen.add(item["class"])
    assert seen == set(spec.names[13:])


def test_a_bad_model_is_named_before_anything_is_written(blender, tmp_path):
    (tmp_path / "cut.glb").write_bytes(b"glTF")
    for model, cause in ((tmp_path / "cut.glb", "cut.glb"), (write_obj(tmp_path / "cm.obj", 100), "cm_4.5m.obj")):
        with pytest.raises(YOLOUAVError, match=cause):
            synthesize(models=model, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "apt install blender"),
        (["blender=/no/such"], "/no/such is no program"),
        (["preset=uem"], "Did you mean 'uemm'"),
        (["frames=0"], "whole number"),
        (["epochs=3"], "epochs= is not for synth"),
        (["models=none.glb"], "none.glb is no .glb"),
    ],
)
def test_mistakes_get_one_line(words, message, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("YOLO_UAV_BLENDER", raising=False)
    assert main(["synth", f"out={tmp_path / 'out'}", *words]) == 1
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "data.yaml").write_text("mine")
    with pytest.raises(YOLOUAVError, match="holds other files"):
        synthesize(out=tmp_path)


def test_a_stored_dataset_of_format_1_still_opens():
    (sample,) = read_split(load_spec(STORED), "train")
    numbers = cv2.imread(str(STORED / "instances/train/s0000_0000.png"), -1)
    assert (sample.sequence, sample.size_wh, sample.scene["ground"]) == ("s0000", (256, 144), "town")
    assert len(sample.masks) + len(sample.ignored_xyxy) == len(np.unique(numbers)) - 1 and len(sample.masks) > 1
    assert {"altitude_m", "pitch_deg", "latitude_deg", "velocity_east_m_s"} <= sample.flight.keys()
