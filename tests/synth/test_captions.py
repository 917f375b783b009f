"""Captions and expressions are parsed as a reader would, and checked against the labels."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools import mask as coco_masks

from yolo_uav import YOLOUAVError, caption
from yolo_uav.records import Sample
from yolo_uav.synth.describing.contents import narrower_classes
from yolo_uav.synth.describing.describer import describe
from yolo_uav.synth.describing.wording import noun

NAMES, WIDTH, HEIGHT = ("Bus", "SUV", "BoxTruck", "truck"), 120, 90
# A box truck is a truck too.
FITS = {"bus": {0}, "SUV": {1}, "box truck": {2}, "truck": {2, 3}}
FITS |= {"buses": {0}, "SUVs": {1}, "box trucks": {2}, "trucks": {2, 3}}
NOUN = "(" + "|".join(sorted(FITS, key=len, reverse=True)) + ")"
PLACE = r"((?:top|middle|bottom) (?:left|centre|right)|centre|\w+ half)"
NUMBERS = ["no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
COUNT = r"(at least )?\b(\d+|" + "|".join(NUMBERS) + ") "

box = st.tuples(st.integers(0, 100), st.integers(0, 70), st.integers(1, 20), st.integers(1, 20))
objects = st.lists(st.tuples(box, st.integers(0, 3)), max_size=14, unique_by=lambda item: item[0])
hidden = st.lists(st.tuples(box, st.integers(0, 3), st.booleans()), max_size=2)
flights = st.none() | st.fixed_dictionaries({"altitude_m": st.integers(5, 300), "pitch_deg": st.integers(-90, 0)})


def described(labelled, unlabelled, flight=None):
    """What is said of the labelled objects, and every object, including those in ignored regions."""
    everything = [((x, y, x + w, y + h), class_id) for (x, y, w, h), class_id, *_ in (*labelled, *unlabelled)]
    boxes, ids = (
        np.array([b for b, _ in everything], np.float32).reshape(-1, 4),
        np.array([c for _, c in everything], int),
    )
    count, hides = len(labelled), np.array([-1 if every else c for _, c, every in unlabelled], int)
    sample = Sample(
        *({"rgb": Path("a.jpg")}, (WIDTH, HEIGHT), NAMES, frozenset(range(4)), boxes[:count], ids[:count]),
        *(boxes[count:], hides),
        flight=flight,
        scene={"ground": "Industrial_Estate", "light": "night"},
    )
    return describe(sample, narrower_classes(NAMES, {}), np.random.default_rng(count), nadir=False), everything


def centre(item):
    x1, y1, x2, y2 = item[0]
    return np.array([x1 + x2, y1 + y2]) / 2


def is_in(item, place):
    x, y = centre(item)
    column, row = ("left", "centre", "right")[int(3 * x // WIDTH)], ("top", "middle", "bottom")[int(3 * y // HEIGHT)]
    halves = "left half" if x < WIDTH / 2 else "right half", "upper half" if y < HEIGHT / 2 else "lower half"
    return place in (None, f"{row} {column}".replace("middle centre", "centre"), *halves)


def meant_by(text, everything):
    word, rest = re.fullmatch(rf"(?:all of the|all the|every|the) {NOUN}(.*)", text).groups()
    found = [index for index, item in enumerate(everything) if item[1] in FITS[word]]
    if place := re.fullmatch(rf" (?:in|at) the {PLACE}(?: of the image| of the frame)?", rest):
        return [index for index in found if is_in(everything[index], place[1])]
    if rest in ("", " in the image"):
        return found
    relation, other = re.fullmatch(r" (to the left of|to the right of|above|below|nearest to) (.*)", rest).groups()
    (anchor,) = meant_by(other, everything)
    offsets = {index: centre(everything[index]) - centre(everything[anchor]) for index in found}
    if relation == "nearest to":
        return [min(found, key=lambda index: np.hypot(*offsets[index]))]
    way = {"to the left of": (-1, 0), "to the right of": (1, 0), "above": (0, -1), "below": (0, 1)}[relation]
    return [index for index in found if offsets[index] @ way > 0]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(objects, hidden)
def test_each_expression_picks_out_exactly_its_objects(labelled, unlabelled):
    result, everything = described(labelled, unlabelled)
    for expression in result["expressions"]:
        assert meant_by(expression["text"], everything) == expression["objects"], expression["text"]
        word = re.search(NOUN, expression["text"])[0]
        is_plural = word in ("buses", "SUVs", "box trucks", "trucks") or expression["text"].startswith("every")
        assert is_plural == (len(expression["objects"]) > 1)
        drawn = np.zeros((HEIGHT, WIDTH), bool)
        for x1, y1, x2, y2 in (everything[index][0] for index in expression["objects"]):
            drawn[y1:y2, x1:x2] = True
        assert (coco_masks.decode(expression["mask"]) == drawn).all()


@settings(derandomize=True, deadline=None, max_examples=200)
@given(objects, hidden, flights)
def test_seven_distinct_captions_are_true(labelled, unlabelled, flight):
    result, everything = described(labelled, unlabelled, flight)
    assert len(set(result["captions"])) == 7 and "an industrial estate scene at night" in result["captions"][0]
    for sentence in (sentence for text in result["captions"] for sentence in text.split(". ")):
        place = re.match(f"The {PLACE}", sentence)
        there = [item for item in everything if is_in(item, place and place[1])]
        listed = set()
        for at_least, number, word in re.findall(COUNT + r"(other objects?|objects?|kinds?|" + NOUN[1:], sentence):
            if word in FITS:
                actual = sum(item[1] in FITS[word] for item in there)
                listed.add(max(FITS[word]))
            else:
                rest = [item[1] for item in there if item[1] not in listed]
                actual = len(set(rest)) if word.startswith("kind") else len(rest)
            said = NUMBERS.index(number) if number in NUMBERS else int(number)
            assert actual >= said if at_least else actual == said, sentence
        for word, places in re.findall(NOUN + r"(?:, seen)? in the (.*)", sentence):
            for where in re.findall(PLACE, places):
                assert any(item[1] in FITS[word] and is_in(item, where) for item in everything), sentence
        for word in re.findall(NOUN, sentence):
            assert any(item[1] in FITS[word] for item in there) == bool(labelled), sentence
    if flight:
        angle = {0: "level", -90: "straight down"}.get(flight["pitch_deg"], f"{-flight['pitch_deg']} degree")
        assert f"from {flight['altitude_m']} m up and looking {angle}" in result["captions"][1]


def test_a_plain_scene_gets_all_three_kinds():
    result, _ = described([((5, 40, 10, 10), 0), ((100, 5, 10, 10), 1), ((100, 70, 10, 10), 1)], [])
    assert result["captions"][1] == "This image shows two SUVs and one bus."
    assert {found["kind"] for found in result["expressions"]} == {"class", "place", "relative"}


@pytest.mark.parametrize(
    ("name", "forms"),
    [
        ("people", "person/people"),
        ("Storage_Tanks", "storage tank/storage tanks"),
        ("BUS", "bus/buses"),
        ("SUVs", "SUV/SUVs"),
        ("hut or tent", "hut or tent/huts or tents"),
        ("tractor with trailer", "tractor with trailer/tractors with trailer"),
    ],
)
def test_names_become_english(name, forms):
    assert "/".join(noun(name)) == forms


def test_a_dataset_gets_a_file_for_each_split_with_its_own_masks(data_yaml, tmp_path):
    train, val = caption(data=data_yaml, out=tmp_path)
    rows = [json.loads(line) for line in val.read_text().splitlines()]
    assert (len(train.read_text().splitlines()), len(rows), rows[0]["masks_from"]) == (96, 12, "boxes")
    assert rows[0]["image"] == "JPEGImages-trainval/00096.jpg"
    with pytest.raises(YOLOUAVError, match="exists"):
        caption(data=data_yaml, out=tmp_path)

    stored = Path(__file__).parents[1] / "stored" / "synth-1"
    row = json.loads(caption(data=stored, split="train", out=tmp_path, exist_ok=True)[0].read_text())
    shown = [o for o in json.loads(next(stored.glob("records/*/*")).read_text())["objects"] if not o["ignore"]]
    assert row["expressions"]
    for expression in row["expressions"]:
        assert coco_masks.area(expression["mask"]) == sum(shown[index]["area"] for index in expression["objects"])
