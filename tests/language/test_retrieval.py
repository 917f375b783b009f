import csv
import json
import shutil

import pytest
import torch
import yaml

from yolo_uav import YOLOUAV, cli
from yolo_uav.engine.checkpoint import read_weights_file
from yolo_uav.errors import ArgumentError, BadFileError, UnreadableImagesError

SENTENCE = "=two ships, and a tank"


@pytest.fixture(scope="module")
def clip_yaml(tiny_clip, tmp_path_factory):
    path = tmp_path_factory.mktemp("retrieval") / "tiny.yaml"
    path.write_text(yaml.safe_dump({"extends": "uav-clip.yaml", "clip": tiny_clip, "adapter_width": 128, "dropout": 0}))
    return path


@pytest.fixture(scope="module")
def run(data_yaml, tmp_path_factory):
    """Scored on its own training images, since this CLIP's random towers know nothing that would carry over."""
    return {
        "data": data_yaml,
        "fraction": 24,
        "split": "train",
        "plots": False,
        "project": tmp_path_factory.mktemp("r"),
    }


@pytest.fixture(scope="module")
def tuned(clip_yaml, run, tmp_path_factory):
    """Its CLIP's folder is gone."""
    folder, config = tmp_path_factory.mktemp("own"), yaml.safe_load(clip_yaml.read_text())
    shutil.copytree(config["clip"], folder / "clip")
    (folder / "tiny.yaml").write_text(yaml.safe_dump(config | {"clip": str(folder / "clip")}))
    model = YOLOUAV(folder / "tiny.yaml")
    model.train(**run, epochs=12, batch=24, lr0=0.01, val=False)
    shutil.rmtree(folder / "clip")
    return model


def test_tuning_raises_recall_and_the_checkpoint_needs_no_clip(clip_yaml, tuned, run):
    untuned = YOLOUAV(clip_yaml).val(**run)
    assert tuned.metrics.fitness > untuned.fitness + 0.3
    for name in ("best.pt", "last.pt"):
        again = YOLOUAV(tuned.trainer.wdir / name).val(split="train", fraction=24)
        assert again.results_dict["metrics/mR"] == pytest.approx(tuned.metrics.fitness, abs=0.03)


def test_freeze_opens_only_the_later_blocks(clip_yaml, run):
    model = YOLOUAV(clip_yaml)
    before = {key: value.half() for key, value in model.model.towers.clip.named_parameters()}
    model.train(**run | {"fraction": 4}, epochs=1, batch=8, freeze=3, lr0=0.1)
    after = dict(model.model.towers.clip.named_parameters())
    assert {key.split(".")[1] for key in before if not torch.equal(before[key], after[key].half())} == {"layer4"}


def test_a_resumed_run_ends_with_the_same_weights(clip_yaml, run):
    def interrupt(trainer):
        if trainer.schedule.step == 4:
            raise KeyboardInterrupt

    short, whole, cut = run | {"fraction": 4, "epochs": 2, "batch": 8}, YOLOUAV(clip_yaml), YOLOUAV(clip_yaml)
    whole.train(**short)
    cut.add_callback("on_train_batch_end", interrupt)
    with pytest.raises(KeyboardInterrupt):
        cut.train(**short)
    resumed = YOLOUAV(cut.trainer.last)
    resumed.train(resume=True)
    one, other = (read_weights_file(model.trainer.last)["weights"] for model in (whole, resumed))
    torch.testing.assert_close(one, other)


def test_a_folder_is_ranked_and_a_broken_photo_is_named(tuned, dior_root, tmp_path, capsys):
    (photos := tmp_path / "photos").mkdir()
    for path in sorted((dior_root / "JPEGImages-trainval").iterdir())[:4]:
        shutil.copy(path, photos)
    matches = tuned.predict(photos, prompts=[SENTENCE, "a vehicle"])
    assert [(m.sentence, m.rank) for m in matches] == [(s, n) for s in (SENTENCE, "a vehicle") for n in (1, 2, 3, 4)]
    assert [m.score for m in matches[:4]] == sorted((m.score for m in matches[:4]), reverse=True)
    assert tuned.predict(matches[2].path, prompts=SENTENCE)[0].score == pytest.approx(matches[2].score, abs=0.01)

    (photos / "broken.jpg").write_bytes(b"no image")
    with pytest.raises(UnreadableImagesError, match=r"broken\.jpg") as caught:
        tuned.predict(photos, prompts=SENTENCE, max_det=2)
    assert [m.path for m in caught.value.results] == [m.path for m in matches[:2]]
    words = [f"model={tuned.ckpt_path}", f"source={photos}", f"prompts={SENTENCE}", f"project={tmp_path}"]
    assert cli.main(["predict", *words]) == 1
    assert "broken.jpg" in capsys.readouterr().err
    rows = list(csv.DictReader((tmp_path / "predict" / "ranking.csv").read_text().splitlines()))
    assert [(row["sentence"], row["path"]) for row in rows] == [(f"'{SENTENCE}", m.path) for m in matches[:4]]


def test_it_behaves_like_any_model(tuned, image_path, tmp_path):
    tuned.to("cpu").save(tmp_path / "copy.pt")
    model = YOLOUAV(tmp_path / "copy.pt")
    assert "retrieval" in model.info() and "Retriever" in repr(model) and model.names == {}
    model.set_classes("a, b")
    model.add_callback("on_predict_end", (ended := []).append)
    assert model.names == {0: "a, b"} and model.predict(image_path)[0].sentence == "a, b"
    assert len(ended) == 1
    for call in (tuned.export, lambda: tuned.predict(image_path), lambda: model.predict(image_path, unknown=True)):
        with pytest.raises(ArgumentError):
            call()


def test_a_checkpoint_cannot_ask_for_a_download(tuned, tmp_path):
    content = read_weights_file(tuned.trainer.best)
    content["towers"] = json.loads(json.dumps(content["towers"]).replace('"vocab_size"', '"hf_model_name"'))
    torch.save(content, tmp_path / "other.pt")
    with pytest.raises(BadFileError, match="hf_model_name"):
        YOLOUAV(tmp_path / "other.pt")
