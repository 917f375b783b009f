import shutil
from types import SimpleNamespace

import pytest
import torch
import yaml
from made_runs import FAMILY_RUN

from yolo_uav import YOLOUAV, clock
from yolo_uav.engine.checkpoint import Checkpoint
from yolo_uav.engine.hardware import Hardware
from yolo_uav.engine.report import UAVMetrics
from yolo_uav.errors import ArgumentError, BadFileError, MissingFileError
from yolo_uav.nn.detr import TextDETR


def weights_of(path):
    return torch.load(path, weights_only=True)["weights"]


def interrupt_after(model, steps):
    def interrupt(trainer):
        if trainer.schedule.step == steps:
            raise KeyboardInterrupt

    model.add_callback("on_train_batch_start", interrupt)


def test_uav_ovd_learns(model, tmp_path):
    assert model.val(plots=False, project=tmp_path).box.map50 > 0.7


def test_the_closed_set_baseline_learns(learn, tiny_yaml):
    assert learn(tiny_yaml("uav-rtdetr.yaml"), epochs=14, batch=4).metrics.box.map50 > 0.7


def test_the_papers_recipe_learns(learn, tiny_yaml):
    model = learn(tiny_yaml("uav-ovd-paper.yaml"), imgsz=96, epochs=50)
    assert (model.trainer.args.optimizer, model.checkpoint.scaling.long_side_px) == ("AdamW", 96)
    assert model.metrics.box.map50 > 0.25


def test_the_run_folder_is_ultralytics(trained_run):
    expected = {"args.yaml", "results.csv", "results.png", "labels.jpg", "train_batch0.jpg", "val_batch0_pred.jpg"}
    expected |= {"BoxPR_curve.png", "BoxF1_curve.png", "confusion_matrix.png", "best.pt", "last.pt"}
    assert expected <= {path.name for path in trained_run.rglob("*")}
    header, *rows = (trained_run / "results.csv").read_text().splitlines()
    assert {"epoch", "train/cls_loss", "metrics/mAP50(B)"} <= set(header.split(","))
    assert len(rows) == yaml.safe_load((trained_run / "args.yaml").read_text())["epochs"]


def test_the_main_job_leaves_the_dataset_and_the_frozen_trunk_unchanged(tiny_yaml, dior_root, quick):
    def state():
        return {path: path.stat().st_mtime_ns for path in (dior_root, *dior_root.rglob("*"))}

    before, model = state(), YOLOUAV(tiny_yaml())
    model.train(**quick | {"data": "dior.yaml", "root": dior_root})
    assert state() == before
    assert len(model.names) == 20
    trunk = YOLOUAV(tiny_yaml()).model.trunk
    trunk.load_public_weights()
    torch.testing.assert_close(model.model.trunk.state_dict(), trunk.state_dict(), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("stopped_at", [2, 3])
def test_a_resumed_run_ends_with_the_same_weights(tiny_yaml, quick, tmp_path, stopped_at):
    config, arguments = tiny_yaml(), quick | {"epochs": 3, "freeze": 3, "fraction": [4, 2], "batch": 2}
    YOLOUAV(config).train(**arguments, name="whole")
    model = YOLOUAV(config)
    interrupt_after(model, stopped_at)
    with pytest.raises(KeyboardInterrupt):
        model.train(**arguments, name="cut")
    last = shutil.move(tmp_path / "cut", tmp_path / "moved") / "weights" / "last.pt"
    with pytest.raises(ArgumentError, match="lr0= cannot change"):
        YOLOUAV(last).train(resume=True, lr0=0.1)
    with pytest.raises(ArgumentError, match="count the whole run"):
        YOLOUAV(last).train(resume=True, epochs=1)
    YOLOUAV(last).train(resume=True)
    torch.testing.assert_close(weights_of(last), weights_of(tmp_path / "whole/weights/last.pt"), atol=0, rtol=0)
    assert len((tmp_path / "moved/results.csv").read_text().splitlines()) == 4
    with pytest.raises(ArgumentError, match="finished"):
        YOLOUAV(last).train(resume=True)


def test_a_mistyped_resume_resumes_nothing(tiny_yaml):
    with pytest.raises(MissingFileError, match=r"lsat\.pt"):
        YOLOUAV(tiny_yaml()).train(resume="lsat.pt")


def test_a_run_keeps_to_its_time_and_ends_at_a_low_rate(tiny_yaml, quick, monkeypatch):
    """On a made clock, where a step takes 10 s and a validation 30."""
    now, rates = [0.0], []
    monkeypatch.setattr(clock, "now", lambda: now[0])

    def taking(seconds, function):
        def timed(*args, **kwargs):
            now[0] += seconds(*args)
            return function(*args, **kwargs)

        return timed

    monkeypatch.setattr(TextDETR, "forward", taking(lambda *_: 10, TextDETR.forward))
    for name in ("detect", "examine"):
        monkeypatch.setattr(TextDETR, name, taking(lambda _, images, *__: 7.5 * len(images), getattr(TextDETR, name)))
    model = YOLOUAV(tiny_yaml())
    model.add_callback("on_train_batch_end", lambda trainer: rates.append(trainer.optimizer.param_groups[0]["lr"]))
    model.train(**quick, batch=2, time=0.2)
    assert 0.9 * 720 < now[0] <= 720
    assert len(rates) > 55
    assert rates[-1] < 0.1 * max(rates)


def test_the_clock_stops_for_downloads(monkeypatch):
    readings = iter([100, 101, 161, 163])
    monkeypatch.setattr(clock, "time", SimpleNamespace(monotonic=lambda: next(readings)))
    monkeypatch.setattr(clock, "_stops_s", [])
    began = clock.now()
    with clock.stopped():
        pass
    assert clock.now() - began == 3


def test_longer_runs_train_more_of_the_trunk(model):
    assert [model.model.frozen_stages(steps) for steps in (4_000, 20_000, 100_000)] == [5, 3, 1]


def test_a_loss_that_is_not_finite_does_not_reach_the_weights(tiny_yaml, quick, monkeypatch):
    forward, factors = TextDETR.forward, iter([torch.nan, 1])
    monkeypatch.setattr(TextDETR, "forward", lambda *args: {"cls": sum(forward(*args).values()) * next(factors)})
    model = YOLOUAV(tiny_yaml())
    model.train(**quick)
    assert all(weight.isfinite().all() for weight in model.model.parameters())


@pytest.mark.parametrize("mode", ["drop", "ignore"])
def test_holdout_keeps_a_class_out_and_val_reports_it_unseen(tiny_yaml, quick, mode):
    model = YOLOUAV(tiny_yaml())
    model.train(**quick | {"fraction": [32, 12]}, holdout="novel", holdout_mode=mode)
    data, saved = model.trainer.dataset, torch.load(model.trainer.best, weights_only=True)
    assert data.names == data.val[0].names == ("tennis court", "ship", "vehicle")
    assert (len(data.train) == 32) == any(len(sample.ignored_xyxy) for sample in data.train) == (mode == "ignore")
    assert saved["holdout"] == ("storage tank",)
    assert "tank" not in str([saved["vocabulary"], saved["trained_on"]])
    metrics = YOLOUAV(model.trainer.best).val(plots=False)
    assert len(metrics.zero_shot) == 8
    assert metrics.zero_shot["GZSD base AP50"] == pytest.approx(metrics.box.ap50[1:].mean())


def test_a_short_budget_thins_the_report_on_held_out_classes(model, quick, log):
    metrics = model.train(
        **quick | FAMILY_RUN | {"fraction": [8, 12]}, holdout="novel", holdout_mode="ignore", time=1e-6
    )
    assert metrics.image_count == 1 and "room to validate on 1 images" in log.text
    assert len(model.trainer.plan.each_epoch) == 12


def test_a_class_that_an_ancestor_saw_is_never_unseen(model, quick):
    model.train(**quick | {"fraction": [32, 12]}, holdout="storage tank")
    assert "storage tank" not in model.names.values()
    assert model.checkpoint.has_seen("Oil-Tank")
    assert model.metrics.zero_shot == {}


@pytest.mark.parametrize("base", ["uav-ovd.yaml", "uav-rtdetr.yaml"])
def test_fine_tuning_carries_classes_over_by_name(tiny_yaml, quick, base, monkeypatch):
    model = YOLOUAV(tiny_yaml(base))
    model.train(**quick)
    before = model.model.vocabulary.embeddings @ model.model.scores.projection
    monkeypatch.setattr("yolo_uav.text.clip._embed", None)
    model.train(**quick, classes=["vehicle", 1], lr0=0.0)
    assert model.names == {0: "tennis court", 1: "vehicle"}
    torch.testing.assert_close(model.model.vocabulary.embeddings @ model.model.scores.projection, before[[1, 3]])


def test_single_cls_and_other_optimisers(tiny_yaml, quick):
    model = YOLOUAV(tiny_yaml())
    model.train(**quick, single_cls=True, optimizer="sgd", nbs=64, amp=False)
    assert model.trainer.stepper.updates == 1
    assert model.checkpoint.has_seen("ship")
    assert isinstance(model.trainer.optimizer, torch.optim.SGD)
    assert model.names == model.val(plots=False).names == {0: "item"}


def test_a_runs_args_yaml_starts_the_same_run(tiny_yaml, quick):
    first, second = YOLOUAV(tiny_yaml()), YOLOUAV(tiny_yaml())
    first.train(**quick, lr0=0.002)
    second.train(cfg=first.trainer.save_dir / "args.yaml")
    assert second.trainer.save_dir != first.trainer.save_dir
    torch.testing.assert_close(weights_of(second.trainer.best), weights_of(first.trainer.best))


def test_pretrained_takes_the_weights_of_a_checkpoint(tiny_yaml, quick, best):
    model = YOLOUAV(tiny_yaml(fusion=False))
    model.train(**quick, pretrained=best, lr0=0.0)
    assert model.model.cell_boxes[0].weight.equal(Checkpoint.load(best).network.cell_boxes[0].weight)


def test_a_cut_off_training_image_is_named_and_left_out_but_many_are_an_error(
    small_frcnn, quick, dior_root, tmp_path, log
):
    images = sorted((shutil.copytree(dior_root, tmp_path / "DIOR") / "JPEGImages-trainval").iterdir())[:96]
    images[0].write_bytes(images[0].read_bytes()[:3000])
    YOLOUAV(small_frcnn).train(**quick | {"epochs": 2}, root=tmp_path / "DIOR")
    assert log.text.count("00000.jpg cannot be decoded") == 1
    for image in images:
        image.write_bytes(image.read_bytes()[:3000])
    with pytest.raises(BadFileError, match="cannot be decoded"):
        YOLOUAV(small_frcnn).train(**quick, root=tmp_path / "DIOR")


@pytest.mark.parametrize("time", [None, 0.001])
def test_a_cut_off_validation_image_is_named_and_left_out(small_frcnn, quick, dior_root, tmp_path, log, time):
    images = sorted((shutil.copytree(dior_root, tmp_path / "DIOR") / "JPEGImages-trainval").iterdir())[96:]
    images[0].write_bytes(images[0].read_bytes()[:3000])
    metrics = YOLOUAV(small_frcnn).train(**quick | FAMILY_RUN | {"epochs": 2}, root=tmp_path / "DIOR", time=time)
    assert metrics.image_count == log.text.count("00096.jpg cannot be decoded") == 1


def test_many_cut_off_validation_images_are_an_error_and_the_run_can_resume(small_frcnn, quick, dior_root, tmp_path):
    folder = shutil.copytree(dior_root, tmp_path / "DIOR") / "JPEGImages-trainval"
    for image in sorted(folder.iterdir())[96:102]:
        image.write_bytes(image.read_bytes()[:3000])
    with pytest.raises(BadFileError, match=r"00096\.jpg"):
        YOLOUAV(small_frcnn).train(**quick | FAMILY_RUN | {"epochs": 2, "fraction": [3, 4]}, root=tmp_path / "DIOR")
    shutil.copytree(dior_root, tmp_path / "DIOR", dirs_exist_ok=True)
    model = YOLOUAV(tmp_path / "train/weights/last.pt")
    model.train(resume=True)
    assert model.trainer.start_epoch == 1


@pytest.mark.parametrize(("fitnesses", "passes"), [((0, 1), 2), ((1, 0), 3)])
def test_closing_repeats_no_pass_and_reports_what_val_and_calibrate_give(model, quick, monkeypatch, fitnesses, passes):
    """Only a best epoch that is not the last needs one more pass."""
    network_input, images, scores = Hardware.network_input, [], iter(fitnesses)

    def counted(hardware, batch):
        images.append(len(batch) * torch.is_inference_mode_enabled())
        return network_input(hardware, batch)

    with monkeypatch.context() as patch:
        patch.setattr(Hardware, "network_input", counted)
        patch.setattr(UAVMetrics, "fitness", property(lambda _: next(scores)))
        reported = model.train(**quick | {"epochs": 2, "fraction": [8, 12], "lr0": 1e-5})
    assert sum(images) == passes * 12
    limits = model.checkpoint.calibration.limits
    assert model.val(plots=False).results_dict == reported.results_dict
    model.calibrate(project=quick["project"])
    assert limits and model.checkpoint.calibration.limits == limits


def test_a_held_out_parent_is_a_new_word(tiny_yaml, quick, data_yaml, dior_root, tmp_path):
    content = yaml.safe_load(data_yaml.read_text()) | {"parents": {"vehicle": ["ship"]}}
    (tmp_path / "data.yaml").write_text(yaml.safe_dump(content))
    model = YOLOUAV(tiny_yaml())
    model.train(**quick | {"data": tmp_path / "data.yaml", "fraction": [32, 12]}, root=dior_root, holdout="vehicle")
    assert not model.checkpoint.has_seen("vehicle")
    assert model.metrics.zero_shot
