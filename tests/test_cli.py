import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from yolo_uav import options
from yolo_uav.cli import MODES, main, parse
from yolo_uav.text.synonyms import read_synonyms

ROOT = Path(__file__).parents[1]


def test_help_lists_everything_without_importing_torch():
    code = (
        "import sys; from yolo_uav.cli import main; main(['--help']); assert not {'torch', 'numpy'} & set(sys.modules)"
    )
    text = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert all(word in text for word in (*MODES, *options.OPTIONS, "uav-ovd.yaml", "uav-rtdetr.yaml", "dior.yaml"))
    assert "synonyms.yaml," not in text.partition("Datasets:")[2]


def test_the_manual_names_every_argument_that_differs_from_ultralytics():
    manual = (ROOT / "docs/arguments.md").read_text()
    keys = [*options.OPTIONS, *options.REFUSED, *options.WITHOUT_EFFECT, *options.DEFAULTS["train"]]
    assert [key for key in keys if f"`{key}`" not in manual] == []


def test_values_are_read_as_yolo_reads_them_but_text_stays_text():
    words = ["detect", "mode=train", "resume", "name=007", "prompts=1e3", "lr0=1e-3", "amp=false", "freeze=[0,1]"]
    expected = {"resume": True, "name": "007", "prompts": "1e3", "lr0": 0.001, "amp": False, "freeze": [0, 1]}
    assert parse(words) == ("train", expected)


def test_train_val_and_predict(tiny_yaml, dior_root, image_path, tmp_path):
    where, best = [f"project={tmp_path}", "plots=False"], f"model={tmp_path}/train/weights/best.pt"
    data = ["data=dior.yaml", f"root={dior_root}", "fraction=[16,4]"]
    assert main(["train", f"model={tiny_yaml()}", *data, "epochs=1", *where]) == 0
    assert main(["val", best, "data=dior.yaml", "save_json", *where]) == 0
    assert main(["predict", best, f"source={image_path}", "prompts=boat,swimming pool", *where]) == 0
    assert (tmp_path / "val/predictions.json").is_file()
    assert (tmp_path / "predict/00097.jpg").is_file()


def test_synonyms_starts_a_file_beside_the_users_yaml(tmp_path):
    (tmp_path / "mine.yaml").write_text("train: images\nnames: [Boat, llama]\n")
    assert main(["synonyms", f"data={tmp_path}/mine.yaml"]) == 0
    synonyms = read_synonyms(tmp_path / "mine.synonyms.yaml")
    assert "ship" in synonyms["Boat"]
    assert synonyms["llama"] == ()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("trian", "Did you mean 'train'"),
        ("train model=uav-odv.yaml data=dior.yaml", "Did you mean 'uav-ovd.yaml'"),
        ("train model={yaml} data=doir.yaml", "Did you mean 'dior.yaml'"),
        ("train model={yaml} data={data} epoch=3", "Did you mean 'epochs'"),
        ("train model={yaml} data={data} holdout=shipp", "Did you mean 'ship'"),
        ("train model={yaml} data={data} epochs=many", "'epochs=many' is of invalid type"),
        ("train model={yaml} data={data} mixup=0.5", "mixup=0.5 is not supported"),
        ("train model={yaml} data={data} device=98,99", "Invalid CUDA 'device=98,99'"),
        ("train model={yaml} data={data} device=0,0", "lists a GPU twice"),
        ("train model={yaml} data={data} device=cpu,cpu batch=1", "total for 2 processes"),
        ("val model={best} device=cpu,cpu", "one device"),
        ("train model={yaml} data=dior.yaml root={tmp}/nowhere", "nowhere.*JPEGImages-trainval"),
        ("train model={yaml} data=dior.yaml root={tmp}/broken", r"00003\.xml:1"),
        ("train model={yaml}", "needs data="),
        ("val model={tmp}/notes.pt", "not a checkpoint"),
        ("val model={tmp}/nothing.pt", "was not found"),
        ("val data={data}", "needs model="),
        ("predict model={best} source=", "needs source="),
        ("track model={best}", "needs source="),
        ("benchmark model={best} format=onxx", "Did you mean 'onnx'"),
        ("predict model={best} source={tmp}/nowhere.jpg", "nowhere.jpg does not exist"),
        ("predict model={best} source={tmp}/broken", "No images or videos"),
        ("predict model={best} source={image} prompts=", "prompts='' is invalid"),
        ("predict model={best} source={image} promts=car", "Did you mean 'prompts'"),
        ("predict model={best} source={image} prompts=storage tank", "Quote a value"),
        ("val model={best} visualize=True", "is for predict"),
        ("predict model={best} source={image} tile=5", "tile=5 is invalid"),
        ("predict model={best} source={image} holdout=ship", "is for train and val"),
    ],
)
def test_bad_input_gives_one_line_and_fails(command, message, tiny_yaml, data_yaml, best, image_path, tmp_path, capsys):
    (tmp_path / "notes.pt").write_text("not a model")
    shutil.copytree(data_yaml.parent / "DIOR", tmp_path / "broken")
    (tmp_path / "broken/Annotations/Horizontal Bounding Boxes/00003.xml").write_text("<annotation><object>")
    places = {"yaml": tiny_yaml(), "data": data_yaml, "best": best, "image": image_path, "tmp": tmp_path}
    assert main([*(word.format(**places) for word in command.split()), f"project={tmp_path}/runs"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert re.search(message, line)
    assert not (tmp_path / "runs").exists()
