"""Lists of paths, and writing files and folders whole."""

import threading
from pathlib import Path

import pytest

from yolo_uav.files import listed_paths, replacing, write_bytes


def test_paths_are_split_at_commas_unless_that_is_one_path(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "a,b").mkdir()
    assert listed_paths("~/a,b") == ["~/a,b"]
    assert listed_paths("['a.glb', b.glb]") == listed_paths((Path("a.glb"), "b.glb")) == ["a.glb", "b.glb"]


def test_a_stray_comma_does_not_mean_the_working_folder():
    assert listed_paths("a.glb,") == ["a.glb"]


def test_a_list_may_be_longer_than_a_file_name():
    names = [f"model_{number}.glb" for number in range(40)]
    assert listed_paths(",".join(names)) == names


def write_folder(path, text):
    with replacing(path) as scratch:
        scratch.mkdir()
        (scratch / "model.xml").write_text(text)


def test_a_folder_keeps_the_users_files_even_if_its_swap_is_interrupted(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    def contents():
        return {path.name: path.read_text() for path in tmp_path.rglob("*") if path.is_file()}

    write_folder(folder := tmp_path / "export", "first")
    (folder / "notes.txt").write_text("mine")
    write_folder(folder, "second")
    assert contents() == {"model.xml": "second", "notes.txt": "mine"}
    monkeypatch.setattr(Path, "replace", interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_folder(folder, "third")
    assert contents() == {"model.xml": "second", "notes.txt": "mine"} and list(tmp_path.iterdir()) == [folder]


def test_what_a_killed_run_left_is_cleared(tmp_path):
    (tmp_path / ".export.partial/99999999-1/export").mkdir(parents=True)
    (tmp_path / ".export.partial/99999999-1/export/half.bin").touch()
    write_folder(tmp_path / "export", "whole")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["export", "model.xml"]


def test_two_writers_of_one_file_each_publish_a_whole_one(tmp_path):
    with replacing(path := tmp_path / "best.onnx") as first:
        first.write_text("fir")
        other = threading.Thread(target=write_bytes, args=(path, b"second"))
        other.start()
        other.join()
        assert path.read_text() == "second"
        first.write_text(first.read_text() + "st")
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "first")
