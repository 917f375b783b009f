from pathlib import Path

import numpy as np

from yolo_uav.records import Sample


def sample_of(boxes, class_ids, names=("a", "b", "c"), size_wh=(400, 300), path="x.png", ignored=(), labelled=None):
    """`ignored` holds rows of x1, y1, x2, y2, class."""
    regions = np.array(ignored, np.float32).reshape(-1, 5)
    return Sample(
        images={"rgb": Path(path)},
        size_wh=size_wh,
        names=names,
        labelled=frozenset(range(len(names)) if labelled is None else labelled),
        boxes_xyxy=np.array(boxes, np.float32).reshape(-1, 4),
        class_ids=np.array(class_ids, np.int64),
        ignored_xyxy=regions[:, :4],
        ignored_class_ids=regions[:, 4].astype(np.int64),
    )
