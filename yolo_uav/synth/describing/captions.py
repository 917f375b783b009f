"""Seven captions for an image, each of another kind."""

import numpy as np
from numpy.random import Generator

from yolo_uav.synth.describing.contents import PLACES, WHOLE, Area, Contents
from yolo_uav.synth.describing.wording import Noun, joined, noun, with_article
from yolo_uav.synth.scenes.meshes import pick
from yolo_uav.text.names import spoken

OBJECT, KIND = Noun("object", "objects"), Noun("kind", "kinds")
MOST_CLASSES, MOST_PLACES = 5, 3
"""So that a caption seldom outgrows the 77 tokens that CLIP reads."""
_HALVES: tuple[dict[str, Area], ...] = (
    {"left half": (0, 0, 0.5, 1), "right half": (0.5, 0, 1, 1)},
    {"upper half": (0, 0, 1, 0.5), "lower half": (0, 0.5, 1, 1)},
)
_LIGHTS = {"day": " by day", "dusk": " at dusk", "night": " at night"}
_EMPTY = (
    "{picture} with {nothing}.",
    "{picture}{view} that shows {nothing}.",
    "This image{view} has {nothing}.",
    "{picture}, in which {nothing} can be found.",
    "From edge to edge, the image holds {nothing}.",
    "The frame contains {nothing}, in the centre or anywhere else.",
    "In this view there are {nothing}.",
)


def captions_of(contents: Contents, rng: Generator, overhead: bool) -> list[str]:
    """`overhead` says that the image is known to be taken from the air."""
    sample, nouns = contents.sample, list(map(noun, contents.sample.names))
    scene, view = sample.scene or {}, _view(contents)
    kind = pick(rng, ["An aerial image", "An aerial view", "A view from the air"]) if overhead or view else "An image"
    ground = f" of {with_article(spoken(scene['ground']))} scene" if spoken(scene.get("ground", "")) else ""
    picture = kind + ground + _LIGHTS.get(scene.get("light", ""), "")
    if not contents.present:
        absent = [nouns[i].many for i in range(len(nouns)) if contents.is_exact(i)][:MOST_CLASSES]
        nothing = f"no {joined(absent, 'or')}" if absent else "no labelled objects"
        return [form.format(picture=picture, view=view, nothing=nothing) for form in _EMPTY]

    def inventory(area: Area = WHOLE, most: int = MOST_CLASSES) -> str:
        counts = np.bincount(contents.class_ids[contents.inside(area)], minlength=len(nouns))
        listed = [i for i in np.argsort(-counts, kind="stable").tolist() if counts[i]]
        parts = [nouns[i].counted(counts[i], contents.is_exact(i, area)) for i in listed[:most]]
        rest = int(counts[listed[most:]].sum())
        return joined(parts + [Noun("other object", "other objects").counted(rest, contents.is_complete)] * bool(rest))

    busiest = sorted(PLACES, key=lambda place: -contents.inside(PLACES[place]).sum())[:MOST_PLACES]
    places = [f"The {p} has {inventory(PLACES[p], 2)}." for p in busiest if contents.inside(PLACES[p]).any()]
    halves = [(name, area) for name, area in pick(rng, _HALVES).items() if contents.inside(area).any()]
    total = OBJECT.counted(len(contents.class_ids), contents.is_complete)
    first = contents.present[0]
    firsts = [place for place, area in PLACES.items() if (contents.inside(area) & (contents.class_ids == first)).any()]
    count = nouns[first].counted(int((contents.class_ids == first).sum()), contents.is_exact(first))
    largest = np.prod(contents.boxes[:, 2:] - contents.boxes[:, :2], axis=1).argmax()
    its_place = next(place for place, area in PLACES.items() if contents.inside(area)[largest])
    kinds = [nouns[i] for i in contents.present[:MOST_CLASSES]]
    several = np.bincount(contents.class_ids)[contents.present] > 1
    variety = KIND.counted(len(contents.present), contents.is_complete)
    named = [word.many if many else with_article(word.one) for word, many in zip(kinds, several, strict=False)]
    return [
        f"{picture} with {inventory()}.",
        f"This image{view} shows {inventory()}.",
        f"{picture}. {' '.join(places)}",
        f"{picture}{view} with {joined(named)}: {total} of {variety}.",
        f"The image holds {count}, seen in the {joined(firsts)}.",
        f"{picture}{view} that has {with_article(nouns[contents.class_ids[largest]].one)} in the {its_place}.",
        " ".join(f"The {name} of the image has {inventory(area, 3)}." for name, area in halves),
    ]


def _view(contents: Contents) -> str:
    """A clause on the camera, between commas, or nothing."""
    flight, parts = contents.sample.flight or {}, []
    if "altitude_m" in flight:
        parts.append(f"from {flight['altitude_m']:.0f} m up")
    if "pitch_deg" in flight:
        down = round(-flight["pitch_deg"])
        tilt = f"{abs(down)} degree{'s' * (abs(down) != 1)} {'down' if down > 0 else 'up'}"
        parts.append("looking " + {0: "level", 90: "straight down"}.get(down, tilt))
    return f", taken {' and '.join(parts)}," if parts else ""
