"""Which moves lead through the maze?"""

from __future__ import annotations

import random

from pytest_tir.data.generate.shapes import COLOURS, canvas
from pytest_tir.data.generate.spec import OPTIONS, Drawing, SampleSpec

_MOVES = {"R": (1, 0), "L": (-1, 0), "D": (0, 1), "U": (0, -1)}
_QUESTION = (
    "The picture shows a maze of white corridors and black walls. A move goes one square: U up, D down, L left and "
    "R right. Which moves take the red ball to the green ball without crossing a wall?"
)


def draw(spec: SampleSpec) -> Drawing:
    side = 2 * spec.random.randint(*spec.by_level((4, 5), (6, 9), (10, 17), (18, 30))) + 1
    # Each option is the route of a maze of this size, so none stands out. One more maze serves for "No answer".
    mazes: dict[str, set[tuple[int, int]]] = {}
    while len(mazes) < OPTIONS:
        route, corridors = _carve(spec.random, side)
        mazes[route] = corridors
    routes = spec.random.sample(list(mazes), OPTIONS)
    prompt, letter, option = spec.multiple_choice(_QUESTION, [*routes[:-1], "No answer"], shuffle=False)
    square = max(14, 560 // side)
    image, pen = canvas(side * square, side * square, "black")
    for x, y in mazes[option if option in mazes else routes[-1]]:
        pen.rectangle((x * square, y * square, (x + 1) * square - 1, (y + 1) * square - 1), "white")
    for place, colour in ((1, "red"), (side - 2, "green")):
        pen.circle(((place + 0.5) * square,) * 2, 0.38 * square, COLOURS[colour])
    return Drawing(prompt, letter, [image])


def _carve(rng: random.Random, side: int) -> tuple[str, set[tuple[int, int]]]:
    """A maze with no loops, so exactly one route leads through it."""
    corridors, trail, route = {(1, 1)}, [(1, 1, "")], ""
    while trail:
        x, y, _ = trail[-1]
        if x == y == side - 2 and not route:
            route = "".join(2 * move for _, _, move in trail)
        steps = [(x + 2 * dx, y + 2 * dy, move) for move, (dx, dy) in _MOVES.items()]
        if fresh := [step for step in steps if 0 < step[0] < side and 0 < step[1] < side and step[:2] not in corridors]:
            trail.append(step := rng.choice(fresh))
            corridors |= {step[:2], ((x + step[0]) // 2, (y + step[1]) // 2)}
        else:
            trail.pop()
    return route, corridors
