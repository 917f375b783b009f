"""UEMM-Air's 13 classes of vehicle, at true size, with proportions drawn from a seed."""

import numpy as np
from numpy.random import Generator

from yolo_uav.synth.scenes import vehicle_parts as parts
from yolo_uav.synth.scenes.meshes import Mesh, any_paint, both, pick
from yolo_uav.synth.scenes.vehicle_parts import BODY, DARK, GLASS, MATT, RUBBER, STEEL, Vehicle


def _car(length: float, width: float, belt: float, tyre: float, round_m: float, tail_drop: float = 0.0) -> Mesh:
    """All that is below the windows. `round_m` is how far the nose falls and the corners are drawn in."""
    mesh, (back, front), floor = Mesh(), both(length), tyre * 0.62
    stations = [
        (back, width - 2 * round_m, floor + 0.12, belt - tail_drop - round_m * 0.5),
        (back + 0.25, width - round_m * 0.4, floor, belt - tail_drop),
        (back + 0.9, width, floor, belt),
        (front - 1.3, width, floor, belt),
        (front - 0.4, width - round_m * 0.4, floor, belt - round_m * 0.6),
        (front, width - 2.2 * round_m, floor + 0.05, belt - round_m * 1.3),
    ]
    mesh.hull(stations, BODY, 0.06 + round_m / 2)
    parts.wheels(mesh, (back + length * 0.2, front - length * 0.18), width, tyre)
    parts.lamps(mesh, (back, front), width, belt - round_m * 1.3 - 0.06)
    return mesh


def sedan(rng: Generator) -> Mesh:
    length, width, roof = rng.uniform(4.4, 4.95), rng.uniform(1.74, 1.86), rng.uniform(1.4, 1.5)
    mesh, back, front = _car(length, width, 0.95, 0.32, rng.uniform(0.17, 0.23), 0.03), -length * 0.36, length * 0.24
    parts.cabin(mesh, (back, front), width - 0.14, (0.9, roof), (rng.uniform(0.5, 0.7), rng.uniform(0.65, 0.85)), "gg")
    parts.mirrors(mesh, front - 0.4, width, 0.95)
    if rng.random() < 0.3:
        mesh.patch((-0.3, 0.1), both(0.8), roof + 0.005, GLASS)
    return mesh


def suv(rng: Generator) -> Mesh:
    length, width, roof = rng.uniform(4.4, 5.0), rng.uniform(1.82, 1.95), rng.uniform(1.62, 1.8)
    mesh, back, front = _car(length, width, 1.1, 0.37, rng.uniform(0.13, 0.18)), 0.08 - length / 2, length * 0.25
    parts.cabin(mesh, (back, front), width - 0.12, (1.02, roof), (rng.uniform(0.25, 0.45), 0.65), "ggg")
    parts.mirrors(mesh, front - 0.35, width, 1.1)
    for side in both(width - 0.7):
        mesh.rod((back + 0.6, side, roof + 0.02), (front - 0.9, side, roof + 0.02), 0.035, DARK, 4)
    if rng.random() < 0.4:
        mesh.patch((-rng.uniform(0.3, 1.0), 0.25), both(0.8), roof + 0.005, GLASS)
    return mesh


def jeep(rng: Generator) -> Mesh:
    length, width, roof = rng.uniform(3.8, 4.4), rng.uniform(1.66, 1.76), rng.uniform(1.8, 1.95)
    mesh, (back, front) = _car(length, width, 1.15, 0.42, 0.05), both(length)
    top = pick(rng, [BODY, RUBBER, DARK, any_paint(rng, "a8987a")])
    parts.cabin(mesh, (back + 0.03, front - 1.35), width - 0.06, (1.1, roof), (0.03, 0.15), "gg", top)
    for x in (back + length * 0.2, front - length * 0.18):
        mesh.box((x - 0.55, x + 0.55), both(width + 0.22), (0.84, 0.95), RUBBER, inset=(0.15, 0))
    mesh.rod((back - 0.24, 0, 1.0), (back, 0, 1.0), 0.39, RUBBER, 12)
    mesh.box((front, front + 0.18), both(width), (0.5, 0.66), RUBBER)
    return mesh


def pickup(rng: Generator) -> Mesh:
    length, width, roof = rng.uniform(5.1, 5.8), rng.uniform(1.84, 2.0), rng.uniform(1.75, 1.9)
    mesh, (back, front), panes = _car(length, width, 0.85, 0.39, 0.05), both(length), pick(rng, ["g", "gg", "gg"])
    wall = front - 2.3 - 0.65 * len(panes)
    bonnet = [(wall, width, 0.7, 1.16), (front - 0.4, width, 0.7, 1.12), (front - 0.03, width - 0.25, 0.7, 1.0)]
    mesh.hull(bonnet, BODY)
    parts.cabin(mesh, (wall, front - 1.25), width - 0.12, (1.1, roof), (0.12, 0.6), panes)
    parts.mirrors(mesh, front - 1.6, width, 1.18)
    mesh.tub((back + 0.02, wall - 0.03), both(width), (0.82, 1.28), BODY, pick(rng, [DARK, MATT.times(0.5)]))
    if rng.random() < 0.3:
        mesh.box((wall - 1.1, wall - 0.2), (-0.6, 0.3), (0.9, 1.4), parts.WOOD)
    return mesh


def van(rng: Generator) -> Mesh:
    length, width, roof = rng.uniform(4.8, 5.7), rng.uniform(1.9, 2.02), rng.uniform(1.95, 2.45)
    mesh, (back, front) = _car(length, width, 1.2, 0.35, 0.12), both(length)
    panes = pick(rng, ["bbbg", "bbbg", "gggg"])
    parts.cabin(mesh, (back + 0.05, front - 0.6), width - 0.06, (1.12, roof), (0.06, 0.75), panes)
    parts.mirrors(mesh, front - 1.05, width, 1.25)
    for y in (-0.45, -0.15, 0.15, 0.45):
        mesh.box((back + 0.5, front - 2.0), (y - 0.03, y + 0.03), (roof, roof + 0.02), BODY.times(0.75))
    return mesh


def box_truck(rng: Generator) -> Mesh:
    length, width = rng.uniform(6.2, 8.2), rng.uniform(2.15, 2.4)
    mesh, cargo = parts.lorry(rng, length, width - 0.12, 1, 1.75), any_paint(rng, parts.CARGO_COLOURS, 0.15)
    hold, top = (-length / 2, length / 2 - 1.85), rng.uniform(3.1, 3.6)
    parts.ribbed_box(mesh, hold, width, (1.1, top), cargo, pick(rng, [1.0, 9]))
    mesh.box((hold[0] + 0.5, hold[1] - 0.5), both(width + 0.06), (1.8, 1.8 + rng.uniform(0.15, 0.7)), MATT)
    return mesh


def truck(rng: Generator) -> Mesh:
    length, width = rng.uniform(7.0, 8.8), rng.uniform(2.35, 2.5)
    mesh = parts.lorry(rng, length, width, 2)
    parts.tipper(mesh, rng, (-length / 2, length / 2 - 2.15), width, (1.12, rng.uniform(1.9, 2.7)))
    return mesh


def trailer(rng: Generator) -> Mesh:
    """A tractor with its semi-trailer."""
    length, width = rng.uniform(14.0, 16.5), 2.5
    mesh, cargo = parts.lorry(rng, length, width, 3, 2.25), any_paint(rng, parts.CARGO_COLOURS, 0.15)
    parts.wheels(mesh, [length / 2 - 4.8], width, 0.5, 0.5)
    parts.ribbed_box(mesh, (-length / 2, length / 2 - 2.7), width, (1.15, 3.95), cargo, pick(rng, [0.45, 1.5, 20]))
    deflector = [(length / 2 - 2.25, 2.6), (length / 2 - 0.6, 2.6), (length / 2 - 1.7, 3.6), (length / 2 - 2.25, 3.7)]
    mesh.slab(deflector, both(width - 0.45), BODY)
    return mesh


def motorcycle(rng: Generator) -> Mesh:
    mesh, reach = Mesh(), rng.uniform(0.66, 0.78)
    for x in (-reach, reach):
        mesh.rod((x, -0.07, 0.31), (x, 0.07, 0.31), 0.31, RUBBER, 12)
        mesh.box((x - 0.25, x + 0.25), both(0.18), (0.6, 0.68), BODY, inset=(0.08, 0))
    mesh.box((-0.35, 0.3), both(0.42), (0.22, 0.62), STEEL.times(0.4))
    mesh.hull([(-0.1, 0.26, 0.6, 0.85), (0.2, 0.44, 0.55, 0.98), (0.55, 0.3, 0.6, 0.95)], BODY)
    mesh.hull([(-reach - 0.1, 0.2, 0.72, 0.88), (-0.4, 0.34, 0.62, 0.84), (-0.1, 0.28, 0.62, 0.82)], RUBBER)
    mesh.rod((reach, 0, 0.31), (0.45, 0, 1.05), 0.08, STEEL, 4)
    mesh.rod((0.45, -0.38, 1.05), (0.45, 0.38, 1.05), 0.035, DARK, 4)
    mesh.rod((0.5, 0, 0.9), (0.68, 0, 0.9), 0.11, parts.HEADLAMP, 8)
    if rng.random() < 0.4:
        mesh.box((-reach - 0.25, -reach + 0.15), both(0.44), (0.88, 1.15), BODY, inset=(0.04, 0.04))
    return mesh


def forklift(rng: Generator) -> Mesh:
    mesh, width, lift = Mesh(), rng.uniform(1.1, 1.35), rng.uniform(0.08, 0.7)
    mesh.hull([(-1.75, width - 0.3, 0.25, 1.0), (-1.5, width, 0.2, 1.15), (-0.9, width, 0.2, 1.1)], BODY)
    mesh.box((-0.9, 0.45), both(width), (0.2, 0.8), BODY)
    parts.wheels(mesh, (-1.25, 0.15), width, 0.3)
    parts.canopy(mesh, (-0.95, 0.15), width - 0.2, (0.8, 2.1))
    for y in (-0.32, 0.32):
        mesh.box((0.48, 0.62), (y - 0.06, y + 0.06), (0.1, 2.4), DARK)
        mesh.box((0.62, 1.75), (y - 0.07, y + 0.07), (lift, lift + 0.06), STEEL.times(0.4))
    mesh.box((0.48, 0.62), both(0.76), (2.3, 2.42), DARK)
    mesh.box((0.62, 0.68), both(width - 0.1), (lift, lift + 0.6), DARK)
    if rng.random() < 0.35:
        mesh.box((0.7, 1.7), both(1.0), (lift + 0.06, lift + rng.uniform(0.25, 0.9)), parts.WOOD)
    return mesh


def bulldozer(rng: Generator) -> Mesh:
    mesh, width, blade = Mesh(), rng.uniform(2.2, 2.6), rng.uniform(2.4, 2.8)
    parts.tracks(mesh, (-2.1, 1.4), width, 0.95, 0.55)
    mesh.hull([(-2.1, 1.5, 0.5, 1.8), (-0.2, 1.4, 0.5, 1.95), (1.6, 1.1, 0.5, 1.75)], BODY)
    parts.cabin(mesh, (-1.7, -0.1), 1.5, (1.8, rng.uniform(2.85, 3.1)))
    mesh.rod((0.7, 0.3, 1.8), (0.7, 0.3, 2.8), 0.08, RUBBER, 6)
    mesh.slab([(blade - 0.45, 0.1), (blade, 0.02), (blade - 0.25, 1.3), (blade - 0.5, 1.3)], both(width + 0.8), MATT)
    mesh.slab([(blade - 0.1, 0.02), (blade + 0.1, 0.0), (blade - 0.07, 0.45)], both(width + 0.82), STEEL)
    for side in both(width + 0.2):
        mesh.rod((0, side, 0.5), (blade - 0.4, side, 0.45), 0.14, MATT, 4)
        mesh.rod((1.3, side * 0.4, 1.7), (blade - 0.4, side * 0.5, 0.9), 0.07, STEEL, 6)
        mesh.rod((-2.0, side * 0.4, 1.1), (-blade, side * 0.4, 0.3), 0.13, DARK, 4)
    return mesh


def excavator(rng: Generator) -> Mesh:
    mesh, width, top, reach = Mesh(), rng.uniform(2.5, 2.9), rng.uniform(3.6, 5.2), rng.uniform(3.7, 4.6)
    x = 2.5 - reach  # Of the turntable, so that the whole is centred.
    parts.tracks(mesh, (x - 2.1, x + 2.1), width, 0.9, 0.6)
    house = [(x - 2.5, width - 0.8, 1.0, 2.1), (x - 2.1, width - 0.2, 1.0, 2.2), (x - 0.4, width - 0.2, 1.0, 2.2)]
    mesh.hull(house, BODY)
    mesh.box((x - 0.5, x + 1.3), both(width - 0.2), (0.7, 1.5), BODY)
    mesh.patch((x - 1.9, x - 1.1), both(1.3), 2.21, DARK)
    cab = Mesh()
    parts.cabin(cab, (-0.4, 1.3), 1.0, (1.5, 2.95), (0.05, 0.25))
    mesh.add(cab, x, width / 2 - 0.62)
    knee, elbow, wrist = (x + 2.4, -0.2, top - 0.2), (reach - 0.7, -0.2, top), (reach - 0.3, -0.2, 1.2)
    for start, end, radius in (((x + 0.3, -0.2, 1.5), knee, 0.36), (knee, elbow, 0.34), (elbow, wrist, 0.27)):
        mesh.rod(start, end, radius, BODY, 4, taper=0.85)
    mesh.rod((x + 2.4, -0.2, top + 0.2), (reach - 0.8, -0.2, top + 0.5), 0.08, STEEL, 6)
    bucket = [(reach - 1.3, 0.1), (reach - 0.3, 0.05), (reach, 0.6), (reach - 0.25, 1.3), (reach - 0.6, 1.2)]
    mesh.slab(bucket, (-0.75, 0.35), DARK)
    return mesh


def road_roller(rng: Generator) -> Mesh:
    mesh, width, (back, front) = Mesh(), rng.uniform(1.7, 2.15), both(rng.uniform(4.8, 5.7))
    drums = [front - 0.9, back + 0.9] if rng.random() < 0.35 else [front - 0.9]
    for x in drums:
        mesh.rod((x, -width / 2, 0.72), (x, width / 2, 0.72), 0.72, STEEL.times(0.6), 16)
        mesh.tub((x - 0.9, x + 0.9), both(width + 0.28), (0.6, 1.0), BODY, DARK, 0.13)
    if len(drums) == 1:
        parts.wheels(mesh, [back + 1.3], width, 0.72, 0.55)
    nose = (back + 0.9 * (len(drums) - 1), width - 0.8, 0.8, 1.7)
    mesh.hull([nose, (back + 1.7, width - 0.6, 0.6, 2.0), (front - 1.7, width - 0.5, 0.6, 1.6)], BODY, 0.2)
    seat = (front - 3.1, front - 1.8)
    if rng.random() < 0.6:
        parts.cabin(mesh, seat, 1.4, (1.55, 2.9))
    else:
        parts.canopy(mesh, seat, 1.3, (1.55, 2.8))
    for x in np.linspace(nose[0] + 0.3, nose[0] + 0.7, 3):
        mesh.box((x, x + 0.08), both(0.6), (1.6, 1.93), DARK)
    return mesh


UEMM_VEHICLES = {
    "sedan": Vehicle(sedan, parts.CAR_COLOURS, "car", 3),
    "SUV": Vehicle(suv, parts.CAR_COLOURS, "car", 2),
    "jeep": Vehicle(jeep, parts.CAR_COLOURS + " 4d5533 4d5533 8f8058", "car"),
    "van": Vehicle(van, parts.CAR_COLOURS + " e8e8e6" * 8, "car"),
    "pickup": Vehicle(pickup, parts.CAR_COLOURS, "car"),
    "box truck": Vehicle(box_truck, parts.LORRY_COLOURS, "lorry"),
    "truck": Vehicle(truck, parts.LORRY_COLOURS, "lorry"),
    "trailer": Vehicle(trailer, parts.LORRY_COLOURS, "lorry", 0.8),
    "motor": Vehicle(motorcycle, parts.CAR_COLOURS, "car", 0.9),
    "forklift": Vehicle(forklift, parts.PLANT_COLOURS, "plant"),
    "bulldozer": Vehicle(bulldozer, parts.PLANT_COLOURS, "plant"),
    "excavator": Vehicle(excavator, parts.PLANT_COLOURS, "plant"),
    "road roller": Vehicle(road_roller, parts.PLANT_COLOURS, "plant"),
}
