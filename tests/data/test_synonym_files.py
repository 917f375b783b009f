from made_datasets import one_line_error, write

from yolo_uav.data.spec import load_spec
from yolo_uav.files import shipped_files
from yolo_uav.text.synonyms import bind_synonyms, read_synonyms, start_synonyms_file


def test_a_started_file_is_picked_up(tmp_path):
    data = write(tmp_path / "mine.yaml", "train: images\nnames: [Storage_Tank, wind turbine, no, 'a: b', 屋顶]")
    spec = load_spec(data)
    assert start_synonyms_file(spec.names, spec.synonyms_path) == 2
    synonyms = load_spec(data).synonyms
    assert "oil tank" in synonyms["Storage_Tank"]
    assert "windmill" in synonyms["wind turbine"]
    assert synonyms["no"] == synonyms["a: b"] == synonyms["屋顶"] == ()


def test_no_word_is_offered_that_two_classes_could_claim(tmp_path):
    path = tmp_path / "words.yaml"
    start_synonyms_file(["vehicle", "car", "ship", "boat"], path)
    words = read_synonyms(path)
    assert "sedan" in words["car"]
    assert not {"car", "automobile"} & {*words["vehicle"], *words["car"]}
    assert words["ship"] == words["boat"] == ()


def test_a_file_started_for_all_shipped_classes_is_valid(tmp_path):
    named = set(shipped_files("datasets_yaml")) - {"bit-vehicle.yaml"}
    names = sorted({name for data in named for name in load_spec(data).names})
    start_synonyms_file(names, tmp_path / "all.yaml")
    words = read_synonyms(tmp_path / "all.yaml")
    assert bind_synonyms(words, names, "all.yaml") == words


def test_an_existing_file_is_kept(tmp_path):
    path = write(tmp_path / "words.yaml", "car: [mine]")
    with one_line_error("exists already"):
        start_synonyms_file(["car"], path)
    assert path.read_text() == "car: [mine]"


def test_a_class_listed_twice_does_not_lose_a_list(tmp_path):
    with one_line_error("words.yaml:3: 'car' is listed twice"):
        read_synonyms(write(tmp_path / "words.yaml", "car: [auto]\nboat: []\ncar: []"))
