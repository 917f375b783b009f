"""What a data YAML says: Ultralytics' own keys, and ours."""

import os
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from ultralytics.utils import LOGGER, ROOT, SETTINGS

from yolo_uav.data.formats import READERS
from yolo_uav.data.formats.pairing import plain_errors
from yolo_uav.data.reading import names_in_labels
from yolo_uav.data.sensor_keys import TRUTH, read_sensors
from yolo_uav.data.sensors import PLAIN, Sensors
from yolo_uav.errors import BadFileError, MissingFileError, suggest
from yolo_uav.files import find_file, read_yaml_as_typed, shipped_folder
from yolo_uav.text.names import name_key
from yolo_uav.text.synonyms import SUFFIX, bind_synonyms, match_class, read_synonyms, word_lists

SPLITS = ("train", "val", "test")
MAX_CLASSES = 100_000
_STOCK_FOLDER = ROOT / "cfg" / "datasets"
_KEYS = (
    *("path", "names", "format", "synonyms", "parents", "splits", "merge", "nadir", "ignore", "images", "labels"),
    *("download", "palette", "background", "sizes", "fov_deg", "depth_max_m", "modalities", "captions"),
)


@dataclass(frozen=True)
class DataSpec:
    """A dataset as its YAML describes it. Class names are spelt everywhere as they are in `names`."""

    yaml_path: Path
    root: Path
    synonyms_path: Path
    """Where the synonym file is, or would be."""
    names: tuple[str, ...] = ()
    synonyms: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Every class has an entry, which may be empty."""
    contested: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """In merged datasets, a class's synonyms that stand for another class too. They lead to neither."""
    parents: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The classes under each broader name, which need not be a class itself."""
    splits: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Named lists of classes to hold out."""
    merge: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The other label names that are read as each class."""
    nadir: bool = False
    """The images look straight down, so that any rotation or flip of one is as likely."""
    format: str = "yolo"
    sources: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The folders, lists or JSON files of those of `train`, `val` and `test` that the YAML has."""
    sensors: Sensors = PLAIN
    """Those that are running are paired when the dataset is read."""
    root_overridden: bool = False
    options: dict[str, Any] = field(default_factory=dict, repr=False)
    """The whole YAML with its values as text, for the keys that only some readers use."""

    @property
    def simulated(self) -> bool:
        """Its other modalities are a simulator's, which no drone has, so they are used only on request."""
        return self.format in ("synth", "uemm-air")

    @property
    def fov_deg(self) -> float | None:
        """The camera's, from left to right."""
        text = _text(self.options, "fov_deg", self.yaml_path)
        if text and not (text.replace(".", "", 1).isdecimal() and 0 < float(text) < 180):
            raise BadFileError(f"{self.yaml_path}: `fov_deg` must be an angle between 0 and 180.")
        return float(text) if text else None

    def texts(self, key: str, split: str = "") -> tuple[str, ...]:
        """The value of a key that holds one text or a list of them, for all splits or as `{train: ..., val: ...}`."""
        value = self.options.get(key, [])
        return _texts(value.get(split, []) if split and isinstance(value, dict) else value, key, self.yaml_path)

    def paths(self, texts: tuple[str, ...]) -> list[Path]:
        """Where paths that the YAML gives are."""
        return [_under(self.root, text) for text in texts]


@plain_errors()
def load_spec(data: str | Path, root: str | Path | None = None) -> DataSpec:
    """Read the user's data YAML, or a shipped one, or one of Ultralytics'. `root` overrides its `path`."""
    path = find_data_yaml(data)
    options = read_yaml_as_typed(path)
    for key in options:
        if key not in _KEYS and (near := get_close_matches(key.lower(), _KEYS, n=1, cutoff=0.8)):
            LOGGER.warning(f"{path}: the key `{key}` is not used. Did you mean `{near[0]}`?")
    options.setdefault("val", options.get("validation", options.get("valid", [])))
    sources = {split: texts for split in SPLITS if (texts := _texts(options.get(split, []), split, path))}
    if not sources and "palette" not in options:  # `annotate` needs no splits.
        raise BadFileError(f"{path} has no `train:` or `val:` key, so it is not a data YAML. Check `data=`.")
    nadir = TRUTH.get(_text(options, "nadir", path).lower() or "false")
    if nadir is None:
        raise BadFileError(f"{path}: `nadir` must be true or false.")
    spec = DataSpec(
        yaml_path=path,
        root=_find_root(path, _text(options, "path", path), sources) if root is None else _under(Path.cwd(), root),
        synonyms_path=_find_synonyms(path, options.get("synonyms")),
        nadir=nadir,
        format=_format(path, _text(options, "format", path), sources),
        sources=sources,
        root_overridden=root is not None,
        options=options,
    )
    names, sensors = _names(spec), read_sensors(options.get("modalities"), path)
    by_key = {name_key(name): name for name in names}
    parents = _class_lists(spec, "parents", by_key)
    return replace(
        spec,
        names=names,
        sensors=sensors.only(sensors.names[:1] if spec.simulated else None),
        synonyms=_synonyms(spec, names),
        parents={by_key.get(name_key(parent), parent): children for parent, children in parents.items()},
        splits=_class_lists(spec, "splits", by_key),
        merge=_merge(spec, by_key),
    )


def find_data_yaml(data: str | Path) -> Path:
    """The file that `data=` means."""
    given = Path(data).expanduser()
    if given.is_dir():
        inside = [path for path in given.glob("*.y*ml") if not path.name.endswith(SUFFIX)]
        if len(inside) != 1:
            raise MissingFileError(f"'{data}' is a folder. Give its YAML as data=, or data=<name>.yaml root={data}.")
        return inside[0].absolute()
    name = str(data) if given.is_file() or given.suffix.lower() in (".yaml", ".yml") else f"{data}.yaml"
    try:
        return find_file(name, "Dataset", "datasets_yaml")
    except MissingFileError:
        for stock in _STOCK_FOLDER.glob("*.yaml"):
            if stock.name.lower() == name.lower():
                return stock
        raise


def _find_root(yaml_path: Path, path: str, sources: dict[str, tuple[str, ...]]) -> Path:
    """A relative `path` is tried beside the YAML, in the working folder and in Ultralytics' datasets folder."""
    if not path:
        return yaml_path.parent
    bases = [Path.cwd(), Path(SETTINGS["datasets_dir"]).absolute()]
    if yaml_path.parent not in (shipped_folder("datasets_yaml"), _STOCK_FOLDER):
        bases.insert(0, yaml_path.parent)
    roots = [_under(base, path) for base in bases]
    filled = [root for root in roots if any(_under(root, texts[0]).exists() for texts in sources.values())]
    return next(root for root in [*filled, *filter(Path.is_dir, roots), roots[-1]]).resolve()


def _under(base: Path, text: str | Path) -> Path:
    text = str(text).replace("\\", "/")
    path = base / os.path.expanduser(text)  # noqa: PTH111  pathlib's raises for a name such as `~old`.
    if text.startswith("../") and not path.exists() and (base / text[3:]).exists():
        return base / text[3:]  # Roboflow writes `../train/images` for what is `train/images`.
    return path.resolve() if ".." in path.parts else path


def _find_synonyms(yaml_path: Path, named: Any) -> Path:
    if not isinstance(named, str) or not named:
        return yaml_path.with_suffix(SUFFIX)
    own, shipped = _under(yaml_path.parent, named), shipped_folder("datasets_yaml") / named
    return shipped if shipped.is_file() and not own.exists() else own


def _format(path: Path, typed: str, sources: dict[str, tuple[str, ...]]) -> str:
    if not typed:
        return "coco" if next(iter(sources.values()), [""])[0].lower().endswith(".json") else "yolo"
    for name in READERS:
        if name_key(name) == name_key(typed):
            return name
    hint = suggest(typed, READERS) or f" Use one of: {', '.join(READERS)}."
    raise BadFileError(f"{path}: `format: {typed}` is unknown.{hint}")


def _names(spec: DataSpec) -> tuple[str, ...]:
    path, listed = spec.yaml_path, spec.options.get("names")
    count = _text(spec.options, "nc", path).removesuffix(".0")
    if count and not (count.isdecimal() and len(count) < 10 and 0 < int(count) <= MAX_CLASSES):
        raise BadFileError(f"{path}: `nc: {count}` must be the number of classes, from 1 to {MAX_CLASSES}.")
    if isinstance(listed, dict):
        if missing := [index for index in range(len(listed)) if str(index) not in listed]:
            raise BadFileError(f"{path}: `names` has no class {missing[0]}. Number the classes from 0, with no gap.")
        listed = [listed[str(index)] for index in range(len(listed))]
    if isinstance(listed, str):
        raise BadFileError(f"{path}: `names` must be a list, as in `names: [car, boat]`.")
    if listed:
        names = _texts(listed, "names", path)
    elif spec.format in ("coco", "voc") and spec.sources:
        names = names_in_labels(spec)
    else:
        names = tuple(f"class_{index}" for index in range(int(count or 0)))
    if not names:
        raise BadFileError(f"{path} names no classes. Add a line such as `names: [car, boat]`.")
    if count and int(count) != len(names):
        raise BadFileError(f"{path}: `nc` is {count} but there are {len(names)} names. Correct or remove `nc`.")
    first: dict[str, int] = {}
    for index, name in enumerate(names):
        if not name_key(name):
            raise BadFileError(f"{path}: class {index} has no name. Give it one in `names`.")
        if (other := first.setdefault(name_key(name), index)) != index:
            raise BadFileError(f"{path}: classes {other} and {index} are both called '{name}'. Rename one.")
    return names


def _synonyms(spec: DataSpec, names: tuple[str, ...]) -> dict[str, tuple[str, ...]]:
    given = spec.options.get("synonyms", "")
    if not isinstance(given, str):
        where = f"{spec.yaml_path}: `synonyms`"
        return bind_synonyms(word_lists(given, where), names, where)
    found = spec.synonyms_path.exists()
    if given and not found:
        LOGGER.warning(f"{spec.yaml_path}: {spec.synonyms_path} does not exist, so no synonyms are used.")
    return bind_synonyms(read_synonyms(spec.synonyms_path) if found else {}, names, str(spec.synonyms_path))


def _class_lists(spec: DataSpec, key: str, by_key: dict[str, str]) -> dict[str, tuple[str, ...]]:
    where = f"{spec.yaml_path}: `{key}`"
    lists = word_lists(spec.options.get(key, {}), where)
    return {name: tuple(match_class(word, by_key, where) for word in words) for name, words in lists.items()}


def _merge(spec: DataSpec, by_key: dict[str, str]) -> dict[str, tuple[str, ...]]:
    where = f"{spec.yaml_path}: `merge`"
    lists = word_lists(spec.options.get("merge", {}), where)
    merge = {match_class(name, by_key, where): labels for name, labels in lists.items()}
    owners = dict(by_key)
    for name, label in ((name, label) for name, labels in merge.items() for label in labels):
        if (owner := owners.setdefault(name_key(label), name)) != name:
            raise BadFileError(f"{where}: '{label}' cannot be both '{owner}' and '{name}'. Remove one.")
    return merge


def _text(options: dict[str, Any], key: str, path: Path) -> str:
    value = options.get(key, "")
    if not isinstance(value, str):
        raise BadFileError(f"{path}: `{key}` must be a single value, not a list or a mapping.")
    return value.strip()


def _texts(value: Any, key: str, path: Path) -> tuple[str, ...]:
    if isinstance(value, str):
        value = [value] if value.strip() else []
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise BadFileError(f"{path}: `{key}` must be a single value or a plain list of them.")
    return tuple(item.strip() for item in value)
