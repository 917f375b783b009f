"""Flag the objects that are outside the vocabulary. With only people and boats in it, cars and trees are unknown."""

from yolo_uav import SAMPLE, YOLOUAV


def main() -> int:
    (result,) = YOLOUAV().predict(SAMPLE, prompts=["person", "boat"], unknown=True, save=True)

    strangers = result[result.unknown_scores > 0.5]  # The boxes of the last class, `unknown`.
    for found in strangers.summary(decimals=2):
        print(found["name"], found["confidence"], found["unknown_score"], found["box"])
    return len(strangers)


if __name__ == "__main__":
    print(main(), "unknown objects")
