"""The examples, the README's snippets, and the manual's links."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import check_dataset
import cv2
import deployment
import fine_tune
import generated_data
import maps
import modalities
import numpy as np
import prompts
import pytest
import unknowns
from drawn_scenes import SIZES_PX, draw_scene, write_yolo_dataset
from onnx_only import Detector as OnBoard
from ultralytics.utils import SETTINGS

from yolo_uav import SAMPLE, YOLOUAV, YOLOUAVError
from yolo_uav.cli import main
from yolo_uav.synth.rendering.blender import find_blender
from yolo_uav.text import clip

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PREDICTED = Path("runs/detect/predict")


@pytest.fixture(autouse=True)
def new_folder(tmp_path, monkeypatch):
    """Runs land in `runs/` of an empty working folder, as a user's do, and nothing is downloaded."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("ultralytics.cfg.TESTS_RUNNING", False)
    monkeypatch.setattr("ultralytics.cfg.SETTINGS", {**SETTINGS, "runs_dir": "runs"})
    monkeypatch.setattr(clip, "fetch", lambda *names: pytest.fail(f"{names} would be downloaded"))


def test_fine_tune():
    tuned = YOLOUAV(fine_tune.main(images=4, epochs=1))
    assert list(tuned.names.values()) == list(SIZES_PX)
    assert tuned.checkpoint.has_seen("airplane")
    assert (PREDICTED / "000.jpg").is_file()


def test_prompts():
    assert prompts.main().most_common(1)[0][0] == "vehicle"
    assert (PREDICTED / SAMPLE.name).is_file()


def test_unknowns():
    assert unknowns.main() > 0
    assert (PREDICTED / SAMPLE.name).is_file()


def test_modalities():
    assert list(modalities.main(images=4, epochs=1).checkpoint.sensors.names) == ["rgb", "thermal"]
    assert cv2.imread(PREDICTED / "000.jpg").shape[1] >= 2 * 256


def test_generated_data():
    try:
        find_blender()
    except YOLOUAVError as error:
        pytest.skip(str(error))
    root = generated_data.main(frames=1, width_px=160).parent
    assert cv2.imread(root / "images/train/s0000_0000.jpg").shape == (90, 160, 3)
    assert len(json.loads((root / "captions/train.captions.jsonl").read_text())["captions"]) == 7


def test_maps():
    features = json.loads(maps.main().read_text())["features"]
    assert {feature["properties"]["sightings"] for feature in features} == {2}
    places = np.array([feature["geometry"]["coordinates"] for feature in features])
    assert np.abs(places - (11, 48)).max() < 0.001


def test_deployment():
    by_pytorch, by_export = deployment.main()
    assert by_pytorch == by_export > 0
    assert "car" in {name for name, _, _ in OnBoard("runs/deployment/model.onnx")(cv2.imread(SAMPLE))}


def test_check_dataset():
    label, leak = check_dataset.main()
    assert "003.txt:2" in label
    assert "001.jpg" in leak and "000.jpg" in leak


@pytest.fixture
def stored():
    """A tiny UAV-OVD that has learnt the drawn scenes."""
    return YOLOUAV(shutil.copy(ROOT / "tests/stored/format-1.pt", "best.pt"))


@pytest.fixture
def scene():
    return draw_scene((500, 330), np.random.default_rng(3))[0]


def assert_same_as_on_board(rows, result):
    assert len(rows) > 5
    assert [name for name, _, _ in rows] == [result.names[int(class_id)] for class_id in result.boxes.cls]
    np.testing.assert_allclose([[*box, conf] for _, conf, box in rows], result.boxes.data[:, :5], atol=0.02)


def test_onnx_only_needs_no_pytorch_and_finds_what_predict_does(stored, scene):
    cv2.imwrite("scene.png", scene)
    script = "import runpy, sys; sys.modules.update(torch=None, yolo_uav=None); del sys.argv[0]; "
    script += "runpy.run_path(sys.argv[0], run_name='__main__')"
    command = [sys.executable, "-c", script, ROOT / "examples/onnx_only.py", stored.export(), "scene.png"]
    rows = list(map(json.loads, subprocess.check_output(command, text=True).splitlines()))
    assert_same_as_on_board(rows, stored.predict("scene.png", tile=False, amp=False)[0])


def test_onnx_only_takes_new_prompts(stored, scene):
    text, names = stored.embed_prompts("transport,tennis court")
    assert names == ["transport", "transport", "tennis court"]
    np.savez("prompts.npz", text=text, names=names)
    rows = OnBoard(stored.export(text_input=True), "prompts.npz")(scene)
    assert_same_as_on_board(rows, stored.predict(scene, prompts="transport,tennis court", tile=False, amp=False)[0])


def readme_snippets(language):
    return [code for kind, code in FENCED.findall((ROOT / "README.md").read_text("utf-8")) if kind == language]


def readme_commands(program):
    commands = [shlex.split(line, comments=True) for code in readme_snippets("bash") for line in code.splitlines()]
    assert {words[0] for words in commands} == {"make", "yolo_uav"}
    return [words[1:] for words in commands if words[0] == program]


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
def test_the_readmes_make_commands():
    """`make` only lists its steps, since they would install the package again."""
    shutil.copy(ROOT / "pyproject.toml", ".")
    make = ["make", "--dry-run", "--no-print-directory", "--file", ROOT / "Makefile"]
    demo, test = (subprocess.check_output([*make, *words], text=True) for words in readme_commands("make"))
    assert "[dev]" not in demo
    assert "[dev]" in test and test.endswith("pytest\n")
    *_, predict, echo = demo.splitlines()
    assert main(shlex.split(predict)[1:]) == 0
    assert subprocess.check_output(echo, shell=True, text=True) == f"The picture is runs/demo/{SAMPLE.name}\n"


def test_the_readmes_commands(tiny_namer, monkeypatch):
    """As written, except that a tiny CLIP stands in for the download, and one epoch for the quarter of an hour."""
    monkeypatch.setattr(clip, "open_clip_name", lambda source: clip.LOCAL + tiny_namer)
    frame = cv2.imread(SAMPLE)[:160, :160]
    Path("flight").mkdir()
    cv2.imwrite("flight/1.jpg", frame)
    video = cv2.VideoWriter("DJI_0001.MP4", cv2.VideoWriter.fourcc(*"mp4v"), 10, frame.shape[1::-1])
    video.write(frame)
    video.release()
    write_yolo_dataset(Path(), train=2, val=1, side_px=160).rename("mine.yaml")
    try:
        for words in readme_commands("yolo_uav"):
            assert main(["epochs=1" if word.startswith("time=") else word for word in words]) == 0, words
    finally:
        clip.load_clip.cache_clear()
    made = {path.name for path in Path("runs").rglob("*")}
    assert {"1.jpg", "objects.geojson", "best.pt", "best.onnx"} <= made
    assert any(name.startswith("DJI_0001") for name in made)


def test_the_readmes_python(capsys):
    (code,) = readme_snippets("python")
    exec(code, {})
    assert "'name': 'car'" in capsys.readouterr().out
    assert Path("found.jpg").is_file()


def prose(page):
    return FENCED.sub("", page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


@pytest.mark.parametrize("page", ["papers.md", "architecture.md"])
def test_the_code_that_a_page_names_exists(page):
    paths = re.findall(r"`([\w/-]+(?:\.py|/|/[\w-]+\.yaml))`", prose(ROOT / "docs" / page))
    assert len(paths) > 10
    assert [path for path in paths if not (ROOT / path).exists() and not (ROOT / "yolo_uav" / path).exists()] == []
