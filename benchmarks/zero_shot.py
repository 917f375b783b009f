"""Score an NWPU checkpoint's new words: held-out classes with bootstrap intervals, unseen synonyms, and absent things.

Usage: python benchmarks/zero_shot.py best.pt NWPU_FOLDER [zsd]
With `zsd`, only the images that hold a held-out class are scored, for the ZSD rows alone.
No prompt's result depends on another's, so one pass with all the words serves every table.
"""

import sys
from collections.abc import Sequence

import numpy as np

from yolo_uav import YOLOUAV, options
from yolo_uav.data.merging import Datasets
from yolo_uav.metrics.detection import Rows, coco_scores, mean
from yolo_uav.metrics.zero_shot import zero_shot_scores

RESAMPLES = 300
# Model-written. None of the synonyms was used to choose a constant; of the absent words, only the last two were.
SYNONYMS = {
    "airplane": ("passenger jet", "jet aircraft"),
    "ship": ("freighter", "seagoing vessel"),
    "storage tank": ("petroleum tank", "oil reservoir"),
    "baseball diamond": ("baseball pitch", "ball diamond"),
    "tennis court": ("tennis hardcourt", "court for tennis"),
    "basketball court": ("streetball court", "basketball pitch"),
    "ground track field": ("athletics oval", "sprint track"),
    "harbor": ("yacht berths", "wharf"),
    "bridge": ("overpass", "highway bridge"),
    "vehicle": ("motorcar", "parked car"),
}
ABSENT = (
    *("windmill", "giraffe", "castle", "igloo", "glacier", "horse", "sheep", "rocket", "waterfall", "bulldozer"),
    *("oil rig", "pagoda", "cactus", "roller coaster", "combine harvester", "whale", "helicopter", "submarine"),
)


def main(checkpoint: str, root: str, only_zsd: str = "") -> None:
    model, samples = YOLOUAV(checkpoint), Datasets.load("nwpu.yaml", root).read("val")
    names, others = samples[0].names, [word for words in SYNONYMS.values() for word in words]
    if only_zsd:
        samples = [s for s in samples if any(names[c] in model.checkpoint.holdout for c in s.class_ids)]
    assert not any(map(model.checkpoint.has_seen, [*others, *ABSENT]))
    words = [*names, *others, *ABSENT]
    found = [model.predict(s.path, prompts=words, conf=0.001, verbose=False)[0].boxes.data.numpy() for s in samples]

    def answers(prompts: Sequence[str]) -> list[Rows]:
        """Each image's rows for `prompts`, numbered by their place there."""
        places = np.array([prompts.index(word) if word in prompts else -1 for word in words], np.float32)
        numbered = [np.column_stack([rows[:, :5], places[rows[:, 5].astype(int)]]) for rows in found]
        return [rows[rows[:, 5] >= 0] for rows in numbered]

    base = [place for place, name in enumerate(names) if model.checkpoint.has_seen(name)]
    novel, by_name = [place for place in range(len(names)) if place not in base], answers(names)
    holds_novel = np.array([np.isin(sample.class_ids, novel).any() for sample in samples])

    def table(images: np.ndarray) -> dict[str, float]:
        parts = images, images[holds_novel[images]]
        gzsd, zsd = (coco_scores([samples[i] for i in part], [by_name[i] for i in part]) for part in parts)
        return zero_shot_scores(gzsd, base, novel, zsd) | {f"ZSD AP50, {names[c]}": zsd.ap[0, c] for c in novel}

    if novel:
        draws = np.random.default_rng(0).integers(len(samples), size=(RESAMPLES, len(samples)))
        low, high = np.nanpercentile([list(table(images).values()) for images in draws], [2.5, 97.5], axis=0)
        for (name, value), *interval in zip(table(np.arange(len(samples))).items(), low, high, strict=True):
            if name.startswith("ZSD") or not only_zsd:
                print(f"{name:>34} {value:.3f}, 95% of resamples from {interval[0]:.2f} to {interval[1]:.2f}")
    if only_zsd:
        return

    own = coco_scores(samples, by_name).ap[0]
    for synonyms in zip(*(SYNONYMS[name] for name in names), strict=True):
        ap = coco_scores(samples, answers(synonyms)).ap[0]
        print(f"Unseen synonyms keep {mean(ap[base]) / mean(own[base]):.1%} of the base AP50 of {mean(own[base]):.3f}:")
        print("   ", ", ".join(f"{synonyms[c]} {ap[c]:.2f} of {own[c]:.2f}" for c in base))

    conf = options.DEFAULTS["predict"]["conf"]
    counts = np.array([np.bincount(rows[rows[:, 4] > conf, 5].astype(int), minlength=len(words)) for rows in found])
    lacking = np.array([[place not in s.class_ids for place in range(len(words))] for s in samples])
    false = dict(zip(words, (counts * lacking).sum(0) / lacking.sum(0), strict=True))
    groups = {"absent words": ABSENT, "held-out": [names[c] for c in novel], "trained": [names[c] for c in base]}
    for title, group in groups.items():
        if group:
            worst = ", ".join(f"{word} {false[word]:.2f}" for word in sorted(group, key=false.get, reverse=True)[:3])
            print(f"False boxes for a prompt in an image without it, {title}: {np.mean([false[w] for w in group]):.3f}")
            print(f"    most for {worst}")
    clear = coco_scores(samples, [rows[rows[:, 4] > conf] for rows in by_name]).recall50
    print(f"Recall at conf={conf}:", ", ".join(f"{names[c]} {clear[c]:.2f}" for c in novel))


if __name__ == "__main__":
    main(*sys.argv[1:])
