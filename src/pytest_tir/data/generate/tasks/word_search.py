"""Find or count the look-alikes in a grid of one character."""

from __future__ import annotations

from pytest_tir.data.generate.shapes import canvas, write
from pytest_tir.data.generate.spec import Drawing, SampleSpec

_LOOK_ALIKES = ("OQ", "EF", "PR", "CG", "8B", "69", "nh", "bd", "MN", "5S", "38")


def draw(spec: SampleSpec) -> Drawing:
    rng = spec.random
    rows, columns = (rng.randint(*spec.by_level((4, 6), (9, 15), (18, 30), (35, 55))) for _ in range(2))
    common, rare = rng.sample(rng.choice(_LOOK_ALIKES), 2)
    name = f"the {'digit' if rare.isdigit() else 'letter'} {rare}"
    counts = spec.variant("find", "count") == "count"
    places = rng.sample(range(rows * columns), rng.randint(1, spec.by_level(6, 9, 12, 16)) if counts else 1)
    cell = spec.by_level(80, 48, 32, 26)
    image, _ = canvas(columns * cell, rows * cell)
    glyphs = {}
    for character in (common, rare):
        glyphs[character], pen = canvas(cell, cell)
        write(pen, (cell / 2, cell / 2), character, cell * 3 // 4)
    for place in range(rows * columns):
        row, column = divmod(place, columns)
        image.paste(glyphs[rare if place in places else common], (column * cell, row * cell))
    if counts:
        return Drawing(
            f"How many times does {name} occur in this grid? Give a whole number.", str(len(places)), [image]
        )
    prompt = (
        f"Where in this grid is {name}? It occurs once. Count rows from the top and columns from the left, "
        "both from 1, and reply in the form [row, column]."
    )
    return Drawing(prompt, str([number + 1 for number in divmod(places[0], columns)]), [image])
