"""Ten large vehicles for the open-set paper's two heights. The paper does not name its own ten."""

import numpy as np
from numpy.random import Generator

from yolo_uav.synth.scenes import vehicle_parts as parts
from yolo_uav.synth.scenes.meshes import Mesh, any_paint, both, paint
from yolo_uav.synth.scenes.vehicle_parts import BODY, DARK, MATT, STEEL, WHITE, Vehicle
from yolo_uav.synth.scenes.vehicles import trailer


def bus(rng: Generator) -> Mesh:
    mesh, width, (back, front) = Mesh(), 2.55, both(rng.uniform(11.5, 13.5))
    roof = BODY if rng.random() < 0.5 else WHITE
    mesh.hull([(back, width, 0.35, 1.65), (front - 0.3, width, 0.35, 1.65), (front, width - 0.3, 0.35, 1.6)], BODY)
    parts.cabin(mesh, (back, front - 0.05), width - 0.04, (1.55, 3.1), (0.15, 0.45), "g" * 8, roof)
    mesh.box((0.3, 3.2), both(1.8), (3.1, 3.38), STEEL, inset=(0.2, 0.15))
    for x in (back + 1.5, back + 4.0):
        mesh.box((x, x + 0.9), both(0.9), (3.1, 3.17), DARK)
    parts.wheels(mesh, (back + 3.0, front - 2.5), width, 0.5, 0.4)
    parts.lamps(mesh, (back, front), width, 0.8)
    return mesh


def tanker(rng: Generator) -> Mesh:
    length = rng.uniform(12.0, 14.5)
    mesh, shell = parts.lorry(rng, length, 2.5, 3, 2.2), any_paint(rng, "c4c8cc c4c8cc e6e6e2", 0.9)
    back, front = -length / 2, length / 2 - 3.0
    mesh.rod((back + 0.4, 0, 2.3), (front - 0.4, 0, 2.3), 1.2, shell, 16)
    for end, tip in ((back + 0.4, back), (front - 0.4, front)):
        mesh.rod((end, 0, 2.3), (tip, 0, 2.3), 1.2, shell, 16, taper=0.55)
    for x in np.linspace(back + 1.6, front - 1.6, 4):
        mesh.rod((x, 0, 3.4), (x, 0, 3.7), 0.42, DARK)
    parts.wheels(mesh, [front - 1.6], 2.5, 0.5, 0.5)
    return mesh


def log_truck(rng: Generator) -> Mesh:
    length = rng.uniform(13.0, 15.5)
    mesh, back, front = parts.lorry(rng, length, 2.5, 3, 2.2), -length / 2, length / 2 - 3.0
    middle = (back + front) / 2
    for start, end in ((back, middle - 0.35), (middle + 0.35, front)):
        for y, z in ((y, z) for y in (-0.87, -0.29, 0.29, 0.87) for z in (1.45, 2.0, 2.55)):
            ends, bark = rng.uniform(0, 0.4, 2), any_paint(rng, "7a5a3a 5e4630 94744c")
            mesh.rod((start + ends[0], y, z), (end - ends[1], y, z + rng.uniform(0, 0.1)), 0.29, bark, 8)
        for post in ((x, y) for x in (start + 0.9, end - 0.9) for y in both(2.45)):
            mesh.rod((*post, 1.0), (*post, 3.2), 0.09, DARK, 4)
    parts.wheels(mesh, [front - 1.6], 2.5, 0.5, 0.5)
    return mesh


def fire_engine(rng: Generator) -> Mesh:
    length = rng.uniform(10.5, 12.0)
    mesh, (back, front) = parts.lorry(rng, length, 2.5, 2, 2.8), both(length)
    mesh.box((back, front - 2.9), both(2.5), (0.7, 2.6), BODY)
    mesh.box((back + 0.4, front - 3.3), both(2.54), (1.3, 2.3), STEEL)
    mesh.rod((back + 1.4, 0, 2.6), (back + 1.4, 0, 3.2), 0.95, DARK)
    for side in both(0.95):
        mesh.box((back + 0.8, front - 0.9), (side - 0.11, side + 0.11), (3.2, 3.55), WHITE)
    for x in np.arange(back + 1.0, front - 1.0, 0.55):
        mesh.box((x, x + 0.14), both(0.95), (3.25, 3.35), WHITE)
    mesh.box((front - 0.85, front - 0.55), both(1.8), (2.6, 3.15), paint("1c50e0", 0.8, glow=5))
    return mesh


def mobile_crane(rng: Generator) -> Mesh:
    mesh, width, (back, front) = Mesh(), 2.9, both(rng.uniform(12.5, 14.5))
    mesh.box((back, front - 1.2), both(width), (0.9, 1.7), BODY, MATT.times(0.55))
    parts.cabin(mesh, (front - 3.0, front - 1.2), width, (1.7, 2.7), (0, 0.35))
    parts.wheels(mesh, np.linspace(back + 1.8, front - 3.4, 5), width, 0.68, 0.5)
    mesh.box((back + 0.3, back + 2.2), both(width), (1.7, 3.0), DARK)
    mesh.box((back + 2.2, back + 5.2), both(width - 0.3), (1.7, 2.7), BODY)
    mesh.rod((back + 2.0, 0, 3.3), (front - 2.4, 0, 3.4), 0.72, BODY, 4)
    mesh.rod((front - 2.4, 0, 3.4), (front, 0, 3.45), 0.52, DARK, 4)
    for x in (back + 0.6, front - 4.6):
        mesh.box((x - 0.22, x + 0.22), both(width + rng.uniform(0.6, 1.2)), (0.6, 1.1), WHITE)
    return mesh


def mixer(rng: Generator) -> Mesh:
    length = rng.uniform(9.2, 10.4)
    mesh, (back, front) = parts.lorry(rng, length, 2.55, 2), both(length)
    along = np.linspace(back + 0.7, front - 2.7, 7)
    radii, heights = (0.5, 0.85, 1.1, 1.25, 1.25, 1.15, 0.6), np.linspace(3.0, 2.2, 7)
    for n in range(6):
        start, end = (along[n], 0, heights[n]), (along[n + 1], 0, heights[n + 1])
        mesh.rod(start, end, radii[n], BODY if n % 2 else WHITE, 14, taper=radii[n + 1] / radii[n])
    mesh.box((back, back + 0.9), both(1.1), (1.1, 3.6), DARK)
    return mesh


def mining_truck(rng: Generator) -> Mesh:
    mesh, width, (back, front) = Mesh(), rng.uniform(5.4, 6.2), both(rng.uniform(9.8, 11.2))
    parts.wheels(mesh, (back + 2.4, front - 2.4), width - 0.3, 1.35, 1.3)
    mesh.box((back + 1, front - 0.3), both(2.4), (1.0, 2.9), DARK)
    mesh.box((front - 3.2, front), both(width - 0.5), (2.7, 2.95), BODY)
    parts.cabin(mesh, (front - 2.7, front - 0.8), 2.2, (2.95, 4.5))
    parts.tipper(mesh, rng, (back, front - 3.1), width, (2.8, 4.7))
    parts.ribbed_box(mesh, (front - 3.2, front - 0.9), width - 0.6, (4.6, 4.8), MATT, 0.7)
    return mesh


def harvester(rng: Generator) -> Mesh:
    mesh, header, (back, front) = Mesh(), rng.uniform(6.0, 7.6), both(rng.uniform(9.2, 10.2))
    mesh.hull([(back, 2.2, 1.3, 2.8), (back + 1.4, 3.0, 0.9, 3.3), (front - 3.8, 3.0, 0.9, 3.3)], BODY, 0.25)
    mesh.tub((front - 6.4, front - 3.9), both(2.6), (3.3, 3.9), DARK, paint("c9a650"))
    parts.cabin(mesh, (front - 3.8, front - 2.2), 1.9, (1.8, 3.6), roof=WHITE)
    parts.wheels(mesh, [front - 3.8], 3.6, 0.95, 0.7)
    parts.wheels(mesh, [back + 1.6], 3.1, 0.65, 0.5)
    mesh.rod((front - 4.2, 1.6, 3.4), (back, 1.35, 3.6), 0.22, BODY)
    mesh.rod((front - 3.2, 0, 1.5), (front - 1.4, 0, 0.7), 0.7, DARK, 4)
    mesh.tub((front - 1.7, front), both(header), (0.15, 0.9), BODY, STEEL.times(0.5), 0.2)
    for x, z in ((-0.3, 1.0), (-0.7, 1.4), (-1.1, 1.0)):
        mesh.rod((front + x, -header / 2, z), (front + x, header / 2, z), 0.08, DARK, 4)
    return mesh


def tank(rng: Generator) -> Mesh:
    mesh, width, (back, front) = Mesh(), rng.uniform(3.5, 3.8), both(rng.uniform(10.0, 11.0))
    nose = back + 7.9
    parts.tracks(mesh, (back, nose), width, 1.1, 0.65)
    mesh.slab([(back, 0.9), (nose, 0.9), (nose - 1.5, 1.6), (back, 1.7)], both(width - 0.1), MATT)
    for y in ((-1.3, -0.15), (0.15, 1.3)):
        mesh.patch((back + 0.3, back + 1.6), y, 1.71, MATT.times(0.35))
    mesh.box((back + 2.0, back + 6.0), both(3.0), (1.6, 2.45), MATT.times(0.8), MATT.times(1.25), (0.55, 0.4))
    for side in both(1.2):
        mesh.rod((back + 3.7, side, 2.45), (back + 3.7, side, 2.62), 0.38, MATT.times(0.55))
    mesh.rod((back + 5.5, 0, 2.05), (front, 0, 2.2), 0.19, MATT.times(0.7), 8, taper=0.7)
    return mesh


LARGE_VEHICLES = {
    "bus": Vehicle(bus, parts.LORRY_COLOURS, "lorry"),
    "trailer": Vehicle(trailer, parts.LORRY_COLOURS, "lorry"),
    "tanker": Vehicle(tanker, parts.LORRY_COLOURS, "lorry"),
    "log truck": Vehicle(log_truck, parts.LORRY_COLOURS, "lorry"),
    "fire engine": Vehicle(fire_engine, "c01812 b3221c c8301a", "lorry"),
    "mobile crane": Vehicle(mobile_crane, parts.PLANT_COLOURS, "lorry"),
    "concrete mixer": Vehicle(mixer, parts.PLANT_COLOURS, "lorry"),
    "mining truck": Vehicle(mining_truck, "e0a810 e6bb1c dd7a14 e0e0da", "plant"),
    "harvester": Vehicle(harvester, "2f7a32 7fae2a b82a1c e0b414", "plant"),
    "tank": Vehicle(tank, "4d5533 5b6340 9a8a60 56594f", "plant"),
}
