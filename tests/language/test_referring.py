import re

import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from made_samples import sample_of

from yolo_uav import YOLOUAV, cli, options
from yolo_uav.data.augment import Augmentation
from yolo_uav.data.masks import Patch
from yolo_uav.engine.hardware import Hardware
from yolo_uav.errors import ArgumentError, UnreadableImagesError
from yolo_uav.language.referring.answers import Answerer, Objects
from yolo_uav.language.referring.closeups import training_closeups
from yolo_uav.language.referring.grammar import NOTHING, Grammar
from yolo_uav.language.referring.meaning import COLOURS, Layout, meant, slots
from yolo_uav.language.referring.parser import Parser
from yolo_uav.synth.describing.contents import Contents
from yolo_uav.synth.describing.expressions import expressions_of

NOUNS = ["tank", "van", "ship"]
BOXES = np.array([[10, 10, 30, 20], [100, 12, 140, 30], [60, 100, 80, 110], [120, 130, 130, 150]], np.float32)


def meaning_of(nouns=NOUNS, **choices):
    return {
        slot: F.one_hot(torch.tensor([own.index(choices.get(slot, own[0]))]), len(own)).float()
        for slot, own in slots(nouns).items()
    }


def picked(layout, classes, **choices):
    chances = meant(meaning_of(**choices), layout, torch.as_tensor(classes), torch.eye(3, 4))[0]
    return chances[0].nonzero()[:, 0].tolist()


def phrase_of(text, prefix=""):
    noun = next(noun for noun in NOUNS if noun in text)
    row = next((row for row in ("top", "middle", "bottom") if row in text), "middle" * ("centre" in text))
    column = next((column for column in ("left", "centre", "right") if column in text), "")
    return {f"{prefix}noun": noun, f"{prefix}row": row, f"{prefix}column": column}


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 9999))
def test_the_rules_pick_what_the_describer_means(seed):
    rng = np.random.default_rng(seed)
    corners, classes = rng.uniform(0, (380, 280), (8, 2)), rng.integers(0, 3, 8)
    sample = sample_of(np.hstack([corners, corners + rng.uniform(5, 20, (8, 2))]), classes, NOUNS)
    layout = Layout.of(np.zeros((300, 400, 3), np.uint8), sample.boxes_xyxy)
    for _, text, objects in expressions_of(Contents(sample, [[]] * 3), rng):
        relation = "".join(re.findall("(?<=to the )(?:left|right) of|above|below|nearest to", text))
        subject, *anchor = text.split(relation, 1) if relation else [text]
        choices = phrase_of(subject) | (phrase_of(anchor[0], "anchor_") if anchor else {})
        assert picked(layout, classes, relation=relation, **choices) == objects, text


def test_colours_extremes_and_halves():
    image = np.zeros((160, 160, 3), np.uint8)
    for (x1, y1, x2, y2), bgr in zip(
        BOXES.astype(int), [(20, 10, 200), (200, 60, 0), (240,) * 3, (9,) * 3], strict=True
    ):
        image[y1:y2, x1:x2] = bgr
    layout, classes = Layout.of(image, BOXES), [1, 1, 1, 2]
    assert [COLOURS[colour] for colour in layout.colours] == ["red", "blue", "white", "black"]
    assert picked(layout, classes, noun="van", colour="white") == [2]
    assert picked(layout, classes, noun="van", extreme="largest") == [1]
    assert picked(layout, classes, noun="van", extreme="leftmost") == [0]
    assert picked(layout, classes, noun="van", extreme="highest", column="right half") == [1]
    assert picked(layout, classes, noun="van", relation="farthest from", anchor_noun="ship") == [0]
    assert picked(layout, classes, noun="van", relation="nearest to", anchor_noun="van", anchor_colour="red") == [1]
    assert picked(layout, classes, noun="van", relation="above", anchor_noun="tank") == []


def test_a_closeup_and_its_mask_stay_together_when_turned():
    image, outline = np.zeros((300, 400, 3), np.uint8), [100, 50, 220, 50, 100, 110]
    cv2.fillPoly(image, [np.reshape(outline, (-1, 2))], (255,) * 3)
    sample = sample_of([[100, 50, 220, 110]], [1])
    object.__setattr__(sample, "masks", ([outline],))
    made = training_closeups(sample, image, 20, 32, Augmentation(fliplr=0.5, flipud=0.5), np.random.default_rng(0))
    for closeup in (closeup for closeup in made if closeup["classes"] == 1):
        seen, mask = closeup["images"][..., 0] > 127, closeup["masks"] > 127
        assert (seen & mask).sum() / (seen | mask).sum() > 0.85
        assert (closeup["extents"][0] > closeup["extents"][1]) == (mask.any(0).sum() > mask.any(1).sum())


def test_the_parser_learns_the_grammar_and_reads_a_new_word_as_its_neighbour():
    torch.manual_seed(0)
    grammar, rng = Grammar(NOUNS, {noun: [noun] for noun in NOUNS}, {}), np.random.default_rng(0)
    lexicon, choices = sorted(set(grammar.words())), slots(list(grammar.nouns))
    parser = Parser(lexicon, 32, choices)
    parser.vectors.normal_()
    optimiser = torch.optim.Adam(parser.parameters(), 0.005, fused=True)
    for _ in range(200):
        texts, meanings = zip(*(grammar.sentence(rng) for _ in range(32)), strict=True)
        targets = torch.utils.data.default_collate(list(meanings))
        optimiser.zero_grad()
        sum(F.cross_entropy(x, targets[slot], ignore_index=-1) for slot, x in parser(texts, None).items()).backward()
        optimiser.step()
    sentences = ["The vans in the top left, please.", "the freighter below the tank", "the swimming pool"]
    read = parser.eval()(sentences, lambda words: parser.vectors[[lexicon.index("ship")]] + 0.1)
    first, second, third = ({slot: own[read[slot][n].argmax()] for slot, own in choices.items()} for n in range(3))
    assert first.items() >= {"noun": "van", "number": "several", "row": "top", "column": "left", "relation": ""}.items()
    assert second.items() >= {"noun": "ship", "relation": "below", "anchor_noun": "tank"}.items()
    assert third["noun"] == NOTHING


@pytest.fixture(scope="module")
def refer_yaml(tiny_clip, tmp_path_factory):
    sizes = {"trunk_stride": 8, "width": 16, "closeup_px": 32, "closeups": 6, "clip": tiny_clip, "templates": ["{}"]}
    path = tmp_path_factory.mktemp("refer") / "tiny.yaml"
    path.write_text(yaml.safe_dump({"extends": "uav-refer.yaml", **sizes}))
    return path


@pytest.fixture(scope="module")
def run(data_yaml, tmp_path_factory):
    quiet = {"plots": False, "val": False, "optimizer": "AdamW", "project": tmp_path_factory.mktemp("runs")}
    return {"data": data_yaml, "fraction": [16, 2], **quiet}


@pytest.fixture(scope="module")
def referrer(refer_yaml, run):
    model = YOLOUAV(refer_yaml)
    model.train(**run, epochs=8, batch=2, pretrained=False, lr0=0.003)
    return model


def seeing(monkeypatch, chances):
    """Stand in for what a longer run would see and read: four boxes, and a noun in the singular or the plural."""
    patches = [Patch(x1, y1, np.ones((y2 - y1, x2 - x1), np.uint8)) for x1, y1, x2, y2 in BOXES.astype(int).tolist()]

    def read(self, sentences):
        words = [(s.split()[1].rstrip("s,"), "several" if s.split()[1].endswith("s") else "one") for s in sentences]
        meanings = [meaning_of(list(self.network.nouns), noun=noun, number=number) for noun, number in words]
        return [{slot: row[0] for slot, row in meaning.items()} for meaning in meanings]

    monkeypatch.setattr(Answerer, "read", read)
    monkeypatch.setattr(Answerer, "objects", lambda _, image: Objects(Layout.of(image, BOXES), chances, patches))


def test_all_parts_learn_and_the_checkpoint_scores_the_same(referrer):
    rows = np.genfromtxt(referrer.trainer.csv, delimiter=",", names=True)
    assert all(
        rows[f"train{part}_loss"][-1] < 0.8 * rows[f"train{part}_loss"][0] for part in ("box", "name", "mask", "text")
    )
    again = YOLOUAV(referrer.trainer.best).val(fraction=[1, 2])
    assert again.results_dict == pytest.approx(referrer.metrics.results_dict)
    assert again.sentences == sum(count for count, _ in again.by_kind.values()) > 0


def test_faint_boxes_become_distinct_objects_with_masks_inside_the_image(referrer, image_path, monkeypatch):
    monkeypatch.setattr("yolo_uav.language.referring.answers.FAINTEST", 0.001)
    args = options.complete("predict", {"max_det": 20})
    objects = Answerer(referrer.model, args, Hardware.for_args(args)).objects(cv2.imread(str(image_path)))
    assert 0 < len(objects.patches) == len(objects.layout.colours) <= 20
    torch.testing.assert_close(objects.chances.sum(1), torch.ones(len(objects.patches)))
    assert all(np.ones((160, 160))[patch.window].shape == patch.pixels.shape for patch in objects.patches)


def test_the_sentence_settles_a_doubtful_class(referrer, image_path, monkeypatch):
    """The columns are storage tank, tennis court, ship, vehicle and background. No object is most likely a ship."""
    seeing(monkeypatch, torch.tensor([[0, 0, 0.4, 0.6, 0], [0, 0, 0.05, 0.95, 0], [1, 0, 0, 0, 0], [0, 0, 0, 1.0, 0]]))
    sentences = ["the ship, please", "the transports"]
    (result,) = referrer.predict(image_path, prompts=sentences)
    assert result.names == dict(enumerate(sentences)) and result.masks.data.shape == (2, 160, 160)
    assert result.masks.data.sum((1, 2)).tolist() == [200, 200 + 720 + 200]
    assert result.boxes.xyxy[0].tolist() == BOXES[0].tolist()
    assert result.boxes.conf.tolist() == pytest.approx([1 - 0.6 * 0.95, 1], abs=0.05)
    (strict,) = referrer.predict(image_path, prompts=sentences, conf=0.5)
    assert strict.boxes.cls.tolist() == [1] and torch.equal(strict.masks.data[0], result.masks.data[1])
    assert referrer.predict(image_path, prompts=sentences[0], conf=0.5)[0].masks is None


def test_the_command_saves_pictures_and_masks_and_names_a_broken_photo(referrer, image_path, tmp_path, monkeypatch):
    seeing(monkeypatch, torch.eye(4, 5))
    words = [f"model={referrer.ckpt_path}", f"source={image_path}", "prompts=the ship, a/b", f"project={tmp_path}"]
    assert cli.main(["predict", *words]) == 0
    mask = cv2.imread(str(tmp_path / "predict/masks/00097/the ship, a_b.png"), cv2.IMREAD_GRAYSCALE)
    assert cv2.boundingRect(mask) == (60, 100, 20, 10) and (tmp_path / "predict/00097.jpg").is_file()
    (tmp_path / "broken.jpg").write_bytes(b"no image")
    with pytest.raises(UnreadableImagesError, match=r"broken\.jpg") as caught:
        referrer.predict([tmp_path / "broken.jpg", image_path], prompts="the ship")
    assert len(caught.value.results) == 1


def test_callbacks_fire_and_calls_share_one_copy_of_the_network(referrer, image_path, monkeypatch):
    model, fired, copies = YOLOUAV(referrer.ckpt_path), [], []
    monkeypatch.setattr("yolo_uav.language.referring.answers.fold", copies.append)
    for event in [event for event in model.callbacks if event.startswith(("on_val", "on_predict"))]:
        model.add_callback(event, lambda _, event=event: fired.append(event.split("_", 2)[2]))
    model.add_callback("on_predict_batch_end", lambda predictor: setattr(predictor, "results", ["changed"]))
    assert model.predict(image_path, prompts="the ship") == ["changed"]
    assert fired == ["start", "batch_start", "postprocess_end", "batch_end", "end"]
    model.val(fraction=[1, 2])
    assert fired[5:] == ["start", *["batch_start", "batch_end"] * 2, "end"]
    assert len(copies) == 1


def test_fine_tuning_keeps_the_weights_and_resumes(referrer, run):
    def interrupt(trainer):
        raise KeyboardInterrupt

    cut = YOLOUAV(referrer.ckpt_path)
    cut.add_callback("on_train_batch_end", interrupt)
    with pytest.raises(KeyboardInterrupt):
        cut.train(**run | {"fraction": [4, 1]}, epochs=2, lr0=1e-6)
    resumed = YOLOUAV(cut.trainer.last)
    resumed.train(resume=True)
    assert resumed.trainer.schedule.step > 1
    torch.testing.assert_close(*(dict(m.model.named_parameters()) for m in (resumed, referrer)), atol=1e-3, rtol=0)


@pytest.mark.parametrize("sentence", ["the ships and the storage tank", "ships that aren't red", "all except the ship"])
def test_what_the_parser_cannot_express_is_refused(referrer, image_path, sentence):
    with pytest.raises(ArgumentError, match=sentence):
        referrer.predict(image_path, prompts=sentence)


def test_an_untrained_model_says_so(refer_yaml, image_path):
    with pytest.raises(ArgumentError, match="untrained"):
        YOLOUAV(refer_yaml).predict(image_path, prompts="the ship")
