import pytest
import torch
import torch.nn.functional as F

from yolo_uav.errors import ArgumentError, MissingFileError
from yolo_uav.nn.heads import ContrastiveHead
from yolo_uav.options import check
from yolo_uav.text.clip import TextEncoder, load_clip
from yolo_uav.text.vocabulary import Vocabulary, sample_classes


@pytest.fixture
def encode(tiny_clip):
    return TextEncoder(tiny_clip, ("a photo of a {}.", "{} from above"), ("object",))


@pytest.fixture
def vocabulary(encode):
    synonyms = {"Storage-Tank": ("silo", "oil tank"), "vehicle": ("auto",), "held out": ("secret",)}
    parents = {"vehicle": ("van",), "thing on wheels": ("van", "vehicle", "held out")}
    return Vocabulary.build(["Storage-Tank", "van", "vehicle"], encode, synonyms, parents, extend=True)


def test_embeddings_are_open_clips_less_the_generic_word(encode, tiny_clip):
    clip, tokenizer = load_clip(tiny_clip, None)
    word, generic = (
        F.normalize(clip.encode_text(tokenizer([f"a photo of a {w}.", f"{w} from above"]), True).mean(0), dim=0)
        for w in ("storage tank", "object")
    )
    torch.testing.assert_close(encode(["Storage_Tank"])[0], F.normalize(word - generic, dim=0))


def test_class_extension_is_equation_14(vocabulary, encode):
    torch.manual_seed(0)
    head, regions = ContrastiveHead(8, 48), torch.randn(5, 8)
    name, silo, oil_tank = head(regions, encode(["storage tank", "silo", "oil tank"])).T
    drawn = head(regions, vocabulary.draw(torch.zeros(40, 1, dtype=torch.long)))[..., 0]
    took = [torch.isclose(drawn, (name + synonym) / 2, atol=1e-4).all(1) for synonym in (silo, oil_tank)]
    assert (took[0] ^ took[1]).all()
    assert took[0].any()
    assert took[1].any()
    torch.testing.assert_close(head(regions, vocabulary.embeddings)[:, 0], name / 2 + (silo + oil_tank) / 4)


@pytest.mark.parametrize(
    ("prompt", "classes"),
    [
        ("storage tank", (0,)),
        ("STORAGETANK", (0,)),
        ("Oil_Tank", (0,)),
        ("van", (1,)),
        ("vehicle", (2, 1)),
        ("auto", (2, 1)),
        ("thing on wheels", (1, 2)),
        ("secret", ()),
    ],
)
def test_prompts_lead_to_classes_by_name(vocabulary, prompt, classes):
    assert vocabulary.find(prompt) == classes


def test_a_parent_can_be_asked_for_without_its_children(vocabulary):
    assert vocabulary.resolve(["auto", "thing on wheels"], None, apart=["Van"]).classes == ((2,), (1, 2))
    assert vocabulary.resolve(["auto"], None, apart=["vehicle", "ship"]).classes == ((2, 1),)


def test_a_closed_set_model_refuses_new_words():
    with pytest.raises(ArgumentError, match="Did you mean 'vehicle'"):
        Vocabulary.build(["ship", "vehicle"], None).resolve(["vehical"], None)


def test_each_image_gets_its_classes_and_sampled_negatives_in_a_new_order():
    torch.manual_seed(0)
    present = torch.zeros(200, 20, dtype=torch.bool)
    present[:, [3, 17]] = True
    chosen = sample_classes(present, slots=5)
    assert all(len(set(row)) == 5 and {3, 17} <= set(row) for row in chosen.tolist())
    assert len(chosen.unique()) == 20
    assert (chosen == 3).any(0).all()
    assert sample_classes(torch.ones(1, 9, dtype=torch.bool), slots=5).shape == (1, 9)


@pytest.mark.parametrize(
    "typed",
    [
        "car,Storage Tank",
        " car ; Storage Tank, ",
        "['car', \"Storage Tank\"]",
        "car,Storage Tank,CAR,storage-tank",
        ("car", "Storage Tank"),
        {0: "car", 1: "Storage Tank"},
    ],
)
def test_prompts_as_people_type_them(typed):
    assert check("predict", {"prompts": typed})["prompts"] == ["car", "Storage Tank"]


def test_prompts_from_a_file(tmp_path):
    path = tmp_path / "WORDS.TXT"
    path.write_bytes('\ufeffcar\r\n\r\n"Storage Tank"\r\n'.encode())
    assert check("predict", {"prompts": str(path)})["prompts"] == ["car", "Storage Tank"]
    with pytest.raises(MissingFileError, match=r"other\.txt"):
        check("predict", {"prompts": str(tmp_path / "other.txt")})


@pytest.mark.parametrize("typed", ["", " , ", [], ["car", " "], "_", "x" * 201, [f"w{i}" for i in range(1001)]])
def test_empty_and_oversized_prompts_are_refused(typed):
    with pytest.raises(ArgumentError, match="prompt"):
        check("predict", {"prompts": typed})


def test_weights_that_cannot_be_had_are_named(monkeypatch):
    def offline(*args):
        raise ConnectionError("no route")

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *args: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(MissingFileError, match=r"timm/resnet50_clip\.openai"):
        load_clip("RN50-quickgelu:openai", None)
