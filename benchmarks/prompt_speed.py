"""The time of a whole `predict` call on each path, with 1, 10 and 100 prompts: the mean over some images.

Usage: python benchmarks/prompt_speed.py best.pt IMAGE ...
"""

import sys
import time
from dataclasses import replace

from yolo_uav import YOLOUAV
from yolo_uav.text.rivals import RIVALS

COUNTS = (1, 10, 100)


def main(checkpoint: str, *images: str) -> None:
    model = YOLOUAV(checkpoint)
    # No checkpoint has a hundred classes, so each gets made-up synonyms, which cost what a class does.
    vocabulary, trained = model.model.vocabulary, [f"class {number}" for number in range(max(COUNTS))]
    aliases = {name: tuple(trained[place :: len(vocabulary.names)]) for place, name in enumerate(vocabulary.names)}
    model.model.vocabulary = replace(vocabulary, synonyms=aliases)
    new = [f"{size} {thing}" for thing in RIVALS[::-1] for size in ("large", "small")]

    for title, words, conf in (("fast", trained, 0.25), ("slow", new, 0.25), ("slow, conf=0.001", new, 0.001)):
        for count in COUNTS:
            seconds = []
            for image in (images[0], *images):
                began = time.perf_counter()
                model.predict(image, prompts=words[:count], conf=conf, verbose=False)
                seconds.append(time.perf_counter() - began)
            each_ms = 1000 * sum(seconds[1:]) / len(images)
            print(f"{title}, {count} prompts: {each_ms:.0f} ms; the first call {seconds[0]:.1f} s", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
