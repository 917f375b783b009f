"""`predict` for uav-refer."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from ultralytics.cfg import get_save_dir
from ultralytics.engine.results import Results
from ultralytics.utils import LOGGER, colorstr

from yolo_uav.data.imagery import LARGE_PIXELS
from yolo_uav.engine.callbacks import announcing, run_callbacks
from yolo_uav.engine.file_names import DistinctNames
from yolo_uav.engine.origins import Origin
from yolo_uav.engine.results import UAVResults
from yolo_uav.engine.sources import Frame, Stems
from yolo_uav.errors import BadFileError
from yolo_uav.files import write_bytes
from yolo_uav.language.referring.answers import Answer, Answerer
from yolo_uav.language.referring.parser import refuse_inexpressible

MOST_MASK_BYTES = 1 << 31


class ReferringPredictor:
    def __init__(self, answerer: Answerer, sentences: list[str], caller: Any) -> None:
        """`caller` is what callbacks are handed, and has the arguments and the source."""
        for sentence in sentences:
            refuse_inexpressible(sentence, answerer.network.nouns)
        self.args = args = caller.args
        self.answerer, self.caller, self.names = answerer, caller, dict(enumerate(sentences))
        self.meanings = self.answerer.read(sentences)
        self.stems, self.file_names = Stems(), list(map(DistinctNames(), sentences))
        self.folder = get_save_dir(args) if args.save else None
        for sentence, meaning in zip(sentences, self.meanings, strict=True) if args.verbose else ():
            LOGGER.info(f'"{sentence}" is read as: {self.answerer.reading(meaning)}')

    def results(self) -> Iterator[Results]:
        with closing(source := self.caller.dataset):
            for frame in chain.from_iterable(source.batches):
                if frame.is_large or len(self.names) * math.prod(frame.size_wh) > MOST_MASK_BYTES:
                    limits = f"{LARGE_PIXELS:,} pixels, or {MOST_MASK_BYTES:,} over all sentences"
                    cause = f"{frame.path} is too large for masks from sentences ({limits}). Cut it, or give fewer."
                    source.report(frame.path, BadFileError(cause))
                    continue
                with announcing(self.caller, "on_predict_batch"):
                    self._answer(frame)
                yield from self.caller.results
        if self.folder and self.args.verbose:
            LOGGER.info(f"Results saved to {colorstr('bold', self.folder)}")

    def _answer(self, frame: Frame) -> None:
        answers = self.answerer.answers(self.answerer.objects(np.asarray(frame.image)), self.meanings)
        self.caller.results = [self._result(frame, answers)]
        run_callbacks(self.caller, "on_predict_postprocess_end")
        if self.args.verbose:
            LOGGER.info(frame.label + "; ".join(f"{len(a.patches)} for {self.names[n]}" for n, a in enumerate(answers)))
        if self.folder:
            self._save(self.folder, self.stems.numbered(frame), self.caller.results[0])

    def _result(self, frame: Frame, answers: Sequence[Answer]) -> Results:
        """A mask, and the box around it, for each sentence that means something here."""
        given = [(place, answer) for place, answer in enumerate(answers) if answer.patches]
        masks, rows = np.zeros((len(given), *frame.size_wh[::-1]), np.uint8), []
        for mask, (place, answer) in zip(masks, given, strict=True):
            for patch in answer.patches:
                mask[patch.window] |= patch.pixels
            x, y, width, height = cv2.boundingRect(mask)
            rows.append([x, y, x + width, y + height, answer.confidence, place])
        boxes = torch.tensor(rows).reshape(-1, 6)
        origin = Origin(frame.path, frame.size_wh, frame.number, frame.time_s, frame.on_disk)
        return UAVResults(frame.image, origin, self.names, boxes, torch.from_numpy(masks) if given else None)

    def _save(self, folder: Path, stem: str, result: Results) -> None:
        args, result.save_dir = self.args, str(folder)
        picture = result.plot(args.show_conf, args.line_width, boxes=args.show_boxes, labels=args.show_labels)
        write_bytes(folder / f"{stem}.jpg", cv2.imencode(".jpg", picture)[1].tobytes())
        for row, place in enumerate(result.boxes.cls.int().tolist()):
            encoded = cv2.imencode(".png", result.masks.data[row].numpy() * np.uint8(255))[1]
            write_bytes(folder / "masks" / stem / f"{self.file_names[place]}.png", encoded.tobytes())
