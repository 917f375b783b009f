"""`predict` for uav-clip: photos in the order in which they suit a sentence."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from ultralytics.cfg import get_save_dir
from ultralytics.utils import LOGGER, TQDM, colorstr

from yolo_uav.data.rasters import Mosaic
from yolo_uav.engine.hardware import Hardware
from yolo_uav.engine.sources import Source
from yolo_uav.errors import BadFileError
from yolo_uav.geo.tables import table
from yolo_uav.language.retrieval.network import Retriever

SHOWN = 5


class Match(NamedTuple):
    sentence: str
    rank: int
    """From 1."""
    score: float
    """A cosine, which is for ranking and is no probability."""
    path: str
    frame: int | None
    """In a video, from 0."""


def search(network: Retriever, source: Source, sentences: Sequence[str], args: Any) -> Iterator[Match]:
    """Each sentence's `max_det` best, one sentence after another. Of a photo, only its name and scores are kept."""
    hardware, towers, adapters = Hardware.for_args(args), network.towers, network.adapters
    assert towers
    hardware.place(network.eval())
    seen: list[tuple[str, int | None]] = []
    with closing(source), torch.no_grad():
        texts = adapters["texts"](towers.embed_texts(sentences, hardware))
        batches = towers.embed_images(_images(source, seen, max(towers.size_wh), args.verbose), hardware)
        scores = torch.cat([torch.zeros(0, len(texts)), *((adapters["images"](x) @ texts.T).cpu() for x in batches)])

    def matches(most: int) -> Iterator[Match]:
        for sentence, own in zip(sentences, scores.T, strict=True):
            for rank, place in enumerate(own.argsort(descending=True, stable=True)[:most].tolist(), 1):
                yield Match(sentence, rank, round(float(own[place]), 5), *seen[place])

    for match in matches(min(SHOWN, args.max_det)) if args.verbose else ():
        title, frame = f"{match.sentence}\n" * (match.rank == 1), f", frame {match.frame}" * (match.frame is not None)
        LOGGER.info(f"{title}{match.rank:4}  {match.score:.3f}  {match.path}{frame}")
    if args.save or args.save_csv:
        with table(path := get_save_dir(args) / "ranking.csv", Match._fields) as add:
            for match in matches(args.max_det):
                add(match._asdict())
        LOGGER.info(f"Results saved to {colorstr('bold', path)}")
    yield from matches(args.max_det)


def _images(source: Source, seen: list[Any], side_px: int, verbose: bool) -> Iterator[NDArray[np.uint8]]:
    for frame in TQDM(chain.from_iterable(source.batches), desc="Searching", disable=None if verbose else True):
        image = frame.image
        try:
            if isinstance(image, Mosaic):
                image = image.read((0, 0, *frame.size_wh), side_px / min(frame.size_wh))[0]
        except BadFileError as error:
            source.report(frame.path, error)
            continue
        seen.append((frame.path, frame.number))
        yield image
