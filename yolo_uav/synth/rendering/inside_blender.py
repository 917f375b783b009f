"""The script that Blender runs: it takes one JSON request a line from standard input, and answers each.

It may import only what Blender's own Python has, which can be as old as 3.10 and lack NumPy. All surfaces are matt, and
the only light is a white sun that does not bounce, so one ray a pixel gives a picture without noise.
`shading` does the rest.
"""

import json
import math
import sys
from array import array
from pathlib import Path
from typing import Any

import bpy
from mathutils import Matrix, Vector

ANSWER = "@yolo_uav "
OLDEST = (3, 4)


class Studio:
    def __init__(self, size_wh: list[int], samples: int, threads: int) -> None:
        if bpy.app.version < OLDEST:
            raise RuntimeError(f"version {bpy.app.version_string} is too old; {OLDEST[0]}.{OLDEST[1]} or later works")
        bpy.ops.wm.read_factory_settings(use_empty=True)
        self.scene = bpy.context.scene
        render, cycles, layer = self.scene.render, self.scene.cycles, self.scene.view_layers[0]
        render.engine, render.use_persistent_data, render.film_transparent = "CYCLES", True, True
        render.resolution_x, render.resolution_y = size_wh
        render.use_compositing = render.use_sequencer = False
        render.threads_mode, render.threads = "FIXED", threads
        cycles.samples, cycles.max_bounces, cycles.filter_width = samples, 0, 1.2
        cycles.use_denoising = cycles.use_adaptive_sampling = cycles.use_auto_tile = False
        layer.use_pass_z = layer.use_pass_normal = layer.use_pass_object_index = layer.use_pass_diffuse_color = True
        layer.aovs.add().name = "finish"
        output = render.image_settings
        if hasattr(output, "media_type"):  # From Blender 5.
            output.media_type = "MULTI_LAYER_IMAGE"
        output.file_format, output.exr_codec, output.color_depth = "OPEN_EXR_MULTILAYER", "NONE", "16"

        self.camera = self.scene.camera = self._link(bpy.data.cameras.new("camera"))
        self.camera.data.clip_start, self.camera.data.clip_end, self.camera.data.sensor_fit = 0.3, 20_000, "HORIZONTAL"
        self.sun = self._link(bpy.data.lights.new("sun", "SUN"))
        self.sun.data.energy, self.sun.data.angle = math.pi, 0.0
        self.material = _painted_material()
        self.models: dict[str, Any] = {}
        self.meshes: list[Any] = []
        self.things: list[Any] = []

    def _link(self, data: Any) -> Any:
        thing = bpy.data.objects.new("thing", data)
        self.scene.collection.objects.link(thing)
        return thing

    def load(self, path: str, length_m: float | None) -> list[float]:
        """Make a model one mesh that stands on the origin with its length along x, and return its size."""
        before = set(bpy.data.objects)
        (bpy.ops.wm.obj_import if path.lower().endswith(".obj") else _import_gltf)(filepath=path)
        added = [thing for thing in bpy.data.objects if thing not in before]
        parts = [thing for thing in added if thing.type == "MESH" and thing.data.polygons and thing.visible_get()]
        if not parts:
            raise RuntimeError("it holds no surface")
        others = [thing for thing in added if thing not in parts]
        whole = self._link(bpy.data.meshes.new("model"))
        bpy.context.view_layer.update()
        for thing in bpy.data.objects:
            thing.select_set(thing in parts or thing == whole)
        bpy.context.view_layer.objects.active = whole
        bpy.ops.object.join()
        mesh = self.models[path] = whole.data
        bpy.data.batch_remove([whole, *others])

        axes = list(zip(*(vertex.co for vertex in mesh.vertices), strict=True))
        low, high = Vector(map(min, axes)), Vector(map(max, axes))
        size = high - low
        scale = length_m / max(size.x, size.y, 1e-9) if length_m else 1.0
        turn = Matrix.Rotation(math.pi / 2 * (size.y > size.x), 4, "Z")
        foot = Vector(((low.x + high.x) / 2, (low.y + high.y) / 2, low.z))
        mesh.transform(Matrix.Scale(scale, 4) @ turn @ Matrix.Translation(-foot))
        for material in filter(None, mesh.materials):
            _make_matt(material)
        return [scale * side for side in (max(size.x, size.y), min(size.x, size.y), size.z)]

    def build(self, arrays: str, shapes: list[Any], things: list[list[Any]], to_sun: list[float]) -> None:
        """A shape is a loaded model's path, or the sizes in bytes of its arrays, which follow each other in a file."""
        bpy.data.batch_remove([*self.things, *self.meshes])
        with Path(arrays).open("rb") as file:
            made = [self.models[s] if isinstance(s, str) else self._mesh(*map(file.read, s)) for s in shapes]
        self.meshes = [mesh for mesh, shape in zip(made, shapes, strict=True) if not isinstance(shape, str)]
        self.things = [self._link(made[shape]) for shape, *_ in things]
        for thing, (_, pose, colour, scale, number) in zip(self.things, things, strict=True):
            thing.color, thing.scale, thing.pass_index = (*colour, 1), (scale,) * 3, number
            _place(thing, *pose)
        self.sun.rotation_euler = Vector(to_sun).to_track_quat("Z", "Y").to_euler()

    def _mesh(self, vertices: bytes, corners: bytes, colours: bytes, finishes: bytes, smooth: bytes) -> Any:
        mesh, count = bpy.data.meshes.new("shape"), len(smooth)
        mesh.vertices.add(len(vertices) // 12)
        mesh.vertices.foreach_set("co", array("f", vertices))
        mesh.loops.add(3 * count)
        mesh.loops.foreach_set("vertex_index", array("i", corners))
        mesh.polygons.add(count)
        mesh.polygons.foreach_set("loop_start", list(range(0, 3 * count, 3)))
        if bpy.app.version < (3, 6):
            mesh.polygons.foreach_set("loop_total", [3] * count)
        mesh.polygons.foreach_set("use_smooth", list(map(bool, smooth)))
        for name, values in (("colour", colours), ("finish", finishes)):
            mesh.attributes.new(name, "FLOAT_COLOR", "FACE").data.foreach_set("color", array("f", values))
        mesh.materials.append(self.material)
        mesh.update(calc_edges=True)
        return mesh

    def render(self, path: str, matrix: list[list[float]], fov_deg: float, moved: list[list[Any]]) -> None:
        self.camera.matrix_world, self.camera.data.angle = Matrix(matrix), math.radians(fov_deg)
        for index, pose in moved:
            _place(self.things[index], *pose)
        bpy.ops.render.render()
        bpy.data.images["Render Result"].save_render(path)


def _place(thing: Any, x: float, y: float, heading: float) -> None:
    thing.location, thing.rotation_euler = (x, y, 0), (0, 0, heading)


def _import_gltf(filepath: str) -> None:
    import numpy

    vars(numpy).setdefault("bool", bool)  # Debian 12 pairs an importer that uses this name with a NumPy that lacks it.
    bpy.ops.import_scene.gltf(filepath=filepath)


def _painted_material() -> Any:
    """Its colour is the face's, plus the object's times the face's alpha."""
    material = bpy.data.materials.new("painted")
    material.use_nodes = True
    nodes, link = material.node_tree.nodes, material.node_tree.links.new
    nodes.clear()
    kinds = "Attribute", "Attribute", "ObjectInfo", "VectorMath", "BsdfDiffuse", "OutputMaterial", "OutputAOV"
    colour, finish, owner, mix, matt, surface, extra = (nodes.new(f"ShaderNode{kind}") for kind in kinds)
    colour.attribute_name, finish.attribute_name, mix.operation = "colour", "finish", "MULTIPLY_ADD"
    setattr(extra, "aov_name" if hasattr(extra, "aov_name") else "name", "finish")
    link(owner.outputs["Color"], mix.inputs[0])
    link(colour.outputs["Alpha"], mix.inputs[1])
    link(colour.outputs["Color"], mix.inputs[2])
    link(mix.outputs[0], matt.inputs["Color"])
    link(matt.outputs[0], surface.inputs["Surface"])
    link(finish.outputs["Color"], extra.inputs["Color"])
    return material


def _make_matt(material: Any) -> None:
    """Keep a model's colours and textures. Metal and glass would be black, with nothing to mirror."""
    tree = material.node_tree
    for node in [node for node in tree.nodes if node.type == "BSDF_PRINCIPLED"] if tree else []:
        matt, base = tree.nodes.new("ShaderNodeBsdfDiffuse"), node.inputs["Base Color"]
        matt.inputs["Color"].default_value = base.default_value
        for source in [link.from_socket for link in base.links]:
            tree.links.new(source, matt.inputs["Color"])
        for target in [link.to_socket for link in node.outputs[0].links]:
            tree.links.new(matt.outputs[0], target)


def main() -> None:
    studio = None
    for line in sys.stdin:
        action, arguments = json.loads(line)
        try:
            if studio is None:
                studio, answer = Studio(**arguments), {"result": bpy.app.version_string}
            else:
                answer = {"result": getattr(studio, action)(**arguments)}
        except Exception as error:
            # An importer's error holds its whole traceback, and then the place of the call.
            lines = [text for text in str(error).splitlines() if text.strip() and not text.startswith("Location:")]
            answer = {"error": lines[-1] if lines else repr(error)}
        sys.stdout.write(f"\n{ANSWER}{json.dumps(answer)}\n")
        sys.stdout.flush()


if __name__ == "__main__":
    main()
