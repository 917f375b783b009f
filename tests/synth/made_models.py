"""A red box 3 m long, 1 m wide and 2 m high, as glTF and as OBJ. Both formats have y up."""

import base64
import json
from itertools import product

import numpy as np

CORNERS = np.array(list(product((5, 6), (1, 3), (0, 3))), np.float32)
QUADS = (0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)


def write_obj(path, scale=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    (path.parent / "red.mtl").write_text("newmtl red\nKd 0.8 0.02 0.02\n")
    lines = ["mtllib red.mtl", *("v {} {} {}".format(*corner) for corner in CORNERS * scale), "usemtl red"]
    path.write_text("\n".join(lines + ["f {} {} {} {}".format(*np.add(quad, 1)) for quad in QUADS]) + "\n")
    return path


def write_gltf(path):
    """Its material is glTF's default metal, and its node is moved and scaled."""
    points = CORNERS[np.array(QUADS)[:, [0, 1, 2, 0, 2, 3]].ravel()] / 2
    bounds = {"min": points.min(0).tolist(), "max": points.max(0).tolist()}
    uri = "data:application/octet-stream;base64," + base64.b64encode(points.tobytes()).decode()
    content = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": [{"children": [1], "scale": [2, 2, 2], "translation": [9, 9, 9]}, {"mesh": 0}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, "material": 0}]}],
        "materials": [{"pbrMetallicRoughness": {"baseColorFactor": [0.8, 0.02, 0.02, 1]}}],
        "accessors": [{"bufferView": 0, "componentType": 5126, "count": len(points), "type": "VEC3", **bounds}],
        "bufferViews": [{"buffer": 0, "byteLength": points.nbytes}],
        "buffers": [{"byteLength": points.nbytes, "uri": uri}],
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path
