import pytest
from made_datasets import logged, one_line_error, write

from yolo_uav.data import spec as spec_module
from yolo_uav.data.reading import read_split
from yolo_uav.data.spec import load_spec
from yolo_uav.errors import BadFileError, MissingFileError
from yolo_uav.files import shipped_files


def spec_of(folder, text):
    return load_spec(write(folder / "mine.yaml", f"train: images\n{text}"))


def test_bit_vehicle_takes_its_classes_from_its_labels_and_so_needs_them(tmp_path):
    with one_line_error(r"train\.txt does not exist.* should hold JPEGImages", MissingFileError):
        load_spec("bit-vehicle.yaml", root=tmp_path)


@pytest.mark.parametrize("name", sorted(set(shipped_files("datasets_yaml")) - {"bit-vehicle.yaml"}))
def test_a_shipped_dataset_loads_without_its_data_and_says_how_to_get_it(name, tmp_path):
    spec = load_spec(name, root=tmp_path / "absent")
    assert all(3 <= len(spec.synonyms[name]) <= 5 for name in spec.names)
    with one_line_error(r"absent.* does not exist\. Get it from https://.* should hold .*root=", MissingFileError):
        read_split(spec, "train")
    assert not any(tmp_path.iterdir())


def test_published_zero_shot_splits():
    assert load_spec("dior.yaml").splits["descreg"] == ("airport", "basketball court", "ground track field", "windmill")
    xview = load_spec("xView.yaml")
    assert [xview.names.index(name) for name in xview.splits["descreg"]] == [
        3,
        6,
        7,
        11,
        23,
        24,
        27,
        36,
        38,
        41,
        43,
        56,
    ]
    assert xview.nadir


def test_stock_yamls_are_found_and_ours_win():
    assert load_spec("coco8.yaml").names[:2] == ("person", "bicycle")
    assert load_spec("VisDrone.yaml").format == load_spec("visdrone").format == "visdrone"
    with one_line_error("Did you mean 'dior.yaml'"):
        load_spec("doir.yaml")


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("names: [no, 1, 010, 1.50, null]", ("no", "1", "010", "1.50", "null")),
        ("names: {1: boat, '0': car}", ("car", "boat")),
        ("nc: 2\nnames:\ntest:", ("class_0", "class_1")),
    ],
)
def test_names_stay_as_typed(text, names, tmp_path):
    assert spec_of(tmp_path, text).names == names


def test_our_keys_use_the_spelling_of_names(tmp_path):
    write(tmp_path / "mine.synonyms.yaml", "SMALL_CAR: [sedan, Sedan, small-car]\nvan:\n")
    spec = spec_of(tmp_path, "names: [Small car, Van]\nparents: {vehicle: [smallcar, van]}\nsplits: {novel: VAN}")
    assert spec.synonyms == {"Small car": ("sedan",), "Van": ()}
    assert spec.parents == {"vehicle": ("Small car", "Van")}
    assert spec.splits == {"novel": ("Van",)}
    assert not spec.nadir


def test_synonyms_may_be_inline_or_in_a_named_file(tmp_path):
    assert spec_of(tmp_path, "names: [car]\nsynonyms: {car: [auto]}").synonyms == {"car": ("auto",)}
    with logged() as log:
        assert spec_of(tmp_path, "names: [car]\nsynonyms: words.yaml").synonyms_path == tmp_path / "words.yaml"
    assert "words.yaml does not exist" in log()
    write(tmp_path / "words.yaml", "car: auto, sedan")
    assert spec_of(tmp_path, "names: [car]\nsynonyms: words.yaml").synonyms == {"car": ("auto", "sedan")}


def test_a_relative_path_is_where_the_data_is(tmp_path, monkeypatch):
    monkeypatch.setattr(spec_module, "SETTINGS", {"datasets_dir": str(tmp_path / "datasets")})
    monkeypatch.chdir(tmp_path)
    path = write(tmp_path / "project/mine.yaml", "path: set\ntrain: images\nnc: 1")
    assert load_spec(path).root == tmp_path / "datasets/set"
    for base in ("datasets", ".", "project"):
        (tmp_path / base / "set/images").mkdir(parents=True)
        assert load_spec(path).root == tmp_path / base / "set"
    assert load_spec(path, root="~old").root == tmp_path / "~old"
    assert load_spec(tmp_path / "project").yaml_path == path


def test_a_mistyped_key_is_pointed_out(tmp_path):
    with logged() as log:
        spec_of(tmp_path, "nc: 1\nparent: {}")
    assert "Did you mean `parents`" in log()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "names no classes"),
        ("nc: many", "must be the number of classes"),
        ("nc: 3\nnames: [a, b]", "`nc` is 3 but there are 2"),
        ("names: {1: a, 2: b}", "no class 0"),
        ("names: car boat", "must be a list"),
        ("names: [[a]]", "plain list"),
        ("names: [a, '']", "class 1 has no name"),
        ("names: [oil tank, Oil_Tank]", "classes 0 and 1"),
        ("nc: 1\nformat: cocco", "Did you mean 'coco'"),
        ("nc: 1\nnadir: down", "true or false"),
        ("nc: 1\npath: [a, b]", "single value"),
        ("names: [boat]\nsplits: {novel: [baot]}", "Did you mean 'boat'"),
        ("names: [boat]\nparents: [boat]", "must be written as"),
        ("names: [boat]\nsynonyms: {baot: [ship]}", "Did you mean 'boat'"),
        ("names: [boat, ship]\nsynonyms: {boat: [Ship]}", "is itself a class"),
        ("names: [boat, ship]\nsynonyms: {boat: [vessel], ship: [vessel]}", "also a synonym of 'boat'"),
        ("names: [a", "invalid YAML"),
    ],
)
def test_a_faulty_yaml_is_one_line(text, message, tmp_path):
    with one_line_error(f"mine.yaml.*{message}", BadFileError):
        spec_of(tmp_path, text)


def test_a_split_that_the_yaml_lacks(tmp_path):
    with one_line_error("has no `test:` key"):
        read_split(spec_of(tmp_path, "nc: 1"), "test")
