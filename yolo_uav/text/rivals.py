"""What a new word competes with: CLIP's similarities mean nothing until they are compared. The list is model-written.

It is the same for every prompt, so that no prompt's score depends on another.
"""

from functools import lru_cache

from yolo_uav.text.names import name_key
from yolo_uav.text.synonyms import shipped_synonyms

RIVALS = (
    # Ground
    *("grass", "lawn", "trees", "forest", "bushes", "farmland", "bare ground", "dirt", "sand", "rocks", "snow"),
    *("water", "sea", "river", "shore", "road", "street", "intersection", "pavement", "asphalt", "concrete"),
    *("parking lot", "runway", "railway", "shadow", "wall", "fence", "blurry texture"),
    *("residential area", "industrial area", "city block", "park"),
    # Things
    *("tree", "roof", "house", "building", "apartment building", "warehouse", "factory", "shed", "tower", "chimney"),
    *("church", "greenhouse", "tent", "solar panel", "swimming pool", "pond", "fountain", "playground", "garden"),
    *("roundabout", "stadium", "soccer field", "tennis court", "baseball field", "golf course"),
    *("car", "truck", "bus", "train", "tractor", "motorcycle", "bicycle", "boat", "airplane", "helicopter"),
    *("pier", "bridge", "dam", "crane", "shipping container", "pipeline", "power line", "wind turbine"),
    *("street light", "road marking", "sign", "person", "animal"),
)


@lru_cache(maxsize=1024)
def competing(word: str) -> tuple[bool, ...]:
    """For each of `RIVALS`, whether it is something other than `word`."""
    same = {form for other in (word, *shipped_synonyms(word)) for form in _plurals(other)}
    return tuple(same.isdisjoint(_plurals(rival)) for rival in RIVALS)


def _plurals(word: str) -> set[str]:
    return {name_key(word) + ending for ending in ("", "s", "es")}
