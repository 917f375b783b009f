"""Several datasets as one, their classes merged by name. `data=` and `root=` then hold paths between commas."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from yolo_uav.data.reading import read_split
from yolo_uav.data.spec import SPLITS, DataSpec, find_data_yaml, load_spec
from yolo_uav.data.subsets import keep_classes, spread
from yolo_uav.errors import ArgumentError
from yolo_uav.files import listed_paths, portable_name
from yolo_uav.records import Sample
from yolo_uav.text.names import name_key

Lists = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True)
class Datasets:
    members: tuple[DataSpec, ...]
    spec: DataSpec
    """The classes, synonyms, parents and splits of all members. Its paths are the first member's."""

    @classmethod
    def load(cls, data: str, root: str | None) -> "Datasets":
        names = listed_paths(data)
        roots = [None] * len(names) if root is None else [root] if len(names) == 1 else listed_paths(root)
        if len(roots) != len(names):
            raise ArgumentError(f"data= names {len(names)} datasets but root= {len(roots)}. Give one root for each.")
        members = tuple(load_spec(name, folder) for name, folder in zip(names, roots, strict=True))
        return cls(members, members[0] if len(members) == 1 else _merged(members))

    @property
    def roots(self) -> str:
        """A `root=` that holds in any working folder."""
        return ",".join(str(member.root) for member in self.members)

    def using(self, modalities: Sequence[str]) -> "Datasets":
        """Pair only these. Several datasets must agree on how they lie on the frame."""
        members = tuple(replace(member, sensors=member.sensors.only(modalities)) for member in self.members)
        if len({frozenset(replace(m, folder="", suffix="") for m in own.sensors.running) for own in members}) > 1:
            raise ArgumentError("These datasets align or scale a modality differently. Train on one at a time.")
        return Datasets(members, replace(self.spec, sensors=members[0].sensors))

    def read(self, split: str, fraction: float | Sequence[float] = 1.0) -> list[Sample]:
        """Each image counts as labelled only for its own dataset's classes.

        Ultralytics' `fraction` is for the training split, or is a list for train, val and test.
        """
        amounts = fraction if isinstance(fraction, Sequence) else [fraction]
        amount = dict(zip(SPLITS, amounts, strict=False)).get(split) or 1.0
        samples = [s for m in self.members for s in keep_classes(read_split(m, split), self.spec.names, "background")]
        return spread(samples, amount)


def portable_data(data: str) -> str:
    """A `data=` that means the same files in any working folder."""
    return ",".join(portable_name(find_data_yaml(name)) for name in listed_paths(data))


def roots_exist(root: str) -> bool:
    """An empty folder does not count, or a checkpoint could have a dataset downloaded into any."""
    return all(Path(folder).is_dir() and any(Path(folder).iterdir()) for folder in listed_paths(root))


def _merged(members: Sequence[DataSpec]) -> DataSpec:
    spelling: dict[str, str] = {}
    for name in (name for member in members for name in member.names):
        spelling.setdefault(name_key(name), name)
    names = tuple(spelling.values())

    def joined(tables: Iterable[Lists]) -> dict[str, tuple[str, ...]]:
        lists: dict[str, list[str]] = defaultdict(list)
        for key, words in (item for table in tables for item in table.items()):
            lists[spelling.setdefault(name_key(key), key)] += [spelling.setdefault(name_key(w), w) for w in words]
        return {key: tuple(dict.fromkeys(words)) for key, words in lists.items()}

    parents, synonyms = joined(m.parents for m in members), joined(m.synonyms for m in members)
    # One dataset's synonym may be another's class, or stand for another class there.
    claims = Counter([*names, *(word for words in synonyms.values() for word in words)])
    return replace(
        members[0],
        names=names,
        synonyms={name: tuple(word for word in synonyms[name] if claims[word] == 1) for name in names},
        contested={name: tuple(word for word in synonyms[name] if claims[word] > 1) for name in names},
        parents=parents,
        splits=joined(member.splits for member in members),
        nadir=all(member.nadir for member in members),
        format="merged",
    )
