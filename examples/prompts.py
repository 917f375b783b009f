"""Ask the bundled weights for objects in words. Words on the command line are asked for too.

python examples/prompts.py "swimming pool"    # a word that the model was not trained on downloads CLIP once
"""

import sys
from collections import Counter

from yolo_uav import SAMPLE, YOLOUAV


def main(*words: str) -> Counter[str]:
    model = YOLOUAV()
    print("Trained on:", ", ".join(model.names.values()))

    # A trained class, a synonym of `ship`, and a parent, which finds cars, vans, lorries and buses alike.
    (result,) = model.predict(SAMPLE, prompts=["airplane", "boat", "vehicle", *words], save=True)
    for found in result.summary(decimals=2):
        print(found["name"], found["confidence"], found["box"])
    return Counter(found["name"] for found in result.summary())


if __name__ == "__main__":
    print(main(*sys.argv[1:]))
