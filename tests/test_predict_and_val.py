import json
import shutil
import socket

import cv2
import numpy as np
import pytest
import torch
import yaml
from drawn_scenes import draw_scene
from PIL import Image
from torchvision.ops import box_iou
from ultralytics.engine.results import Results

from yolo_uav import YOLOUAV
from yolo_uav.errors import ArgumentError, UnreadableImagesError


def boxes_of(result, name):
    (class_id,) = [class_id for class_id, typed in result.names.items() if typed == name]
    return result.boxes.data[result.boxes.cls == class_id, :5]


def test_a_prompts_result_does_not_depend_on_the_other_prompts(model, image_path):
    def run(prompts):
        return model.predict(image_path, prompts=prompts, conf=0.001, amp=False)[0]

    many = run(["windmill", "vehicle", "Ship", "freighter", *(f"word {number}" for number in range(40))])
    assert isinstance(many, Results)
    assert list(many.names.values())[:4] == ["windmill", "vehicle", "Ship", "freighter"]
    assert len(boxes_of(many, "Ship"))
    assert boxes_of(many, "Ship").equal(boxes_of(run("boat"), "boat"))
    assert boxes_of(many, "Ship").equal(boxes_of(run(None), "ship"))
    found = boxes_of(many, "freighter")
    assert len(found)
    torch.testing.assert_close(found, boxes_of(run("freighter"), "freighter"), atol=1e-3, rtol=0)


def test_a_parent_finds_its_children(model, dior_root):
    results = model.predict(dior_root / "JPEGImages-trainval" / "0009*.jpg", prompts="transport,ship,car", conf=0.5)
    for child in ("ship", "car"):
        assert sum(len(boxes_of(result, child)) for result in results)
        for result in results:
            overlaps = box_iou(boxes_of(result, child)[:, :4], boxes_of(result, "transport")[:, :4])
            assert (overlaps > 0.7).any(1).all()


def test_set_classes_lasts_and_prompts_do_not(model, image_path):
    trained = model.names
    for classes in (["pond"], ["car", "boat", "pond"], ["ship"]):
        model.set_classes(classes)
        assert model.predict(image_path, prompts="roof")[0].names == {0: "roof"}
        assert model.predict(image_path)[0].names == model.names == dict(enumerate(classes))
    model.set_classes(None)
    assert model(image_path)[0].names == trained


def test_lazy_streams_keep_their_own_prompts(model, image_path):
    first, second = (model.predict([image_path], stream=True, prompts=word) for word in ("ship", "car"))
    assert [next(second).names, next(first).names] == [{0: "car"}, {0: "ship"}]


def test_every_kind_of_source_gives_the_same_boxes(model, image_path):
    bgr = cv2.imread(str(image_path))
    tensor = torch.from_numpy(bgr).flip(-1).permute(2, 0, 1)[None] / 255
    expected = model.predict(str(image_path))[0].boxes.data
    assert len(expected)
    for source in (bgr, [bgr], [image_path], Image.fromarray(bgr[..., ::-1]), tensor):
        assert model.predict(source)[0].boxes.data.equal(expected)


def test_a_16_bit_frame_keeps_its_contrast(model, image_path, tmp_path):
    grey = cv2.imread(str(image_path), cv2.IMREAD_GRAYSCALE)
    frame = 7400 + 2 * grey.astype(np.uint16)
    cv2.imwrite(str(tmp_path / "thermal.png"), frame)
    for source in (frame, tmp_path / "thermal.png", [tmp_path / "thermal.png"], Image.fromarray(frame)):
        assert np.corrcoef(model.predict(source)[0].orig_img[..., 0].ravel(), grey.ravel())[0, 1] > 0.999


def test_a_large_image_is_tiled_at_the_trained_scale(model):
    image, objects = draw_scene((1200, 720), np.random.default_rng(5))
    truth = torch.tensor(np.array([box for _, box in objects])).float()

    def recall(**arguments):
        return (box_iou(truth, model.predict(image, **arguments)[0].boxes.xyxy) > 0.5).any(1).float().mean()

    assert recall() > 0.7
    assert recall(tile=300) > 0.7
    assert recall(imgsz=160) < 0.1
    assert len(model.predict(image, max_det=7)[0]) == 7


def test_video_and_saved_files(model, image_path, tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "clip.avi"), cv2.VideoWriter_fourcc(*"MJPG"), 5, (160, 160))
    for _ in range(3):
        writer.write(cv2.imread(str(image_path)))
    writer.release()
    assert len(model.predict(tmp_path / "clip.avi", save=True, project=tmp_path)) == 3
    model.predict(image_path, save=True, save_txt=True, project=tmp_path)
    assert {"clip", "00097", "labels"} == {path.stem for path in (tmp_path / "predict").iterdir()}


def test_a_cut_off_file_is_named_and_the_others_are_kept(model, image_path, tmp_path):
    for name in ("a.jpg", "c.jpg"):
        shutil.copy(image_path, tmp_path / name)
    (tmp_path / "b.jpg").write_bytes(image_path.read_bytes()[:3000])
    with pytest.raises(UnreadableImagesError, match=r"b\.jpg") as caught:
        model.predict(tmp_path)
    assert [result.path[-5:] for result in caught.value.results] == ["a.jpg", "c.jpg"]


def test_trained_prompts_need_neither_clip_nor_the_network(best, image_path, monkeypatch, tmp_path):
    monkeypatch.setattr("yolo_uav.text.clip._embed", None)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *args, **kwargs: pytest.fail("the network was used"))
    model = YOLOUAV(best)
    assert len(model.predict(image_path, prompts="boat,car,oil tank,tennis court", save=True, project=tmp_path)[0])
    assert model.val(project=tmp_path).box.map50 > 0.7


def test_a_model_straight_from_its_yaml_runs_on_prompts(tiny_yaml, image_path):
    model = YOLOUAV(tiny_yaml())
    with pytest.raises(ArgumentError, match="untrained"):
        model.predict(image_path)
    assert model.predict(image_path, prompts=["a", "b"], conf=0.0)[0].boxes.cls.unique().tolist() == [0, 1]


def test_val_scores_what_predict_returns(model, image_path, tmp_path):
    metrics = model.val(save_json=True, save_txt=True, plots=False, project=tmp_path, batch=1)
    saved = [row for row in json.loads((metrics.save_dir / "predictions.json").read_text()) if row["image_id"] == 97]
    boxes = model.predict(image_path, conf=0.001)[0].boxes
    assert [row["score"] for row in saved] == pytest.approx(boxes.conf.tolist(), abs=1e-5)
    assert [row["category_id"] - 1 for row in saved] == boxes.cls.tolist()
    assert len((metrics.save_dir / "labels/00097.txt").read_text().splitlines()) == len(boxes)


def test_val_matches_classes_by_name(model, data_yaml, dior_root, tmp_path):
    def ap_by_name(**arguments):
        return {row["Class"].lower(): row["mAP50"] for row in model.val(plots=False, **arguments).summary()}

    expected, content = ap_by_name(), yaml.safe_load(data_yaml.read_text())
    (tmp_path / "other.yaml").write_text(
        yaml.safe_dump(content | {"names": [n.upper() for n in content["names"][::-1]]})
    )
    assert ap_by_name(data=tmp_path / "other.yaml", root=dior_root) == expected
    assert ap_by_name(prompts="car,boat") == {name: expected[name] for name in ("vehicle", "ship")}
    assert ap_by_name(classes="ship") == {"ship": expected["ship"]}
    assert model.metrics.ap_class_index.tolist() == [2]
    with pytest.raises(ArgumentError, match="Did you mean 'ship'"):
        model.val(prompts="shipp")
