"""Which patches differ between two pictures?"""

from __future__ import annotations

from PIL import Image, ImageDraw

from pytest_tir.data.generate.shapes import COLOURS, SHAPES, canvas, scatter, shape
from pytest_tir.data.generate.spec import Drawing, SampleSpec

_PATCH = 160


def draw(spec: SampleSpec) -> Drawing:
    rng = spec.random
    rows, columns = spec.by_level((3, 3), (3, 4), (4, 5), (5, 5))
    radius, per_patch = spec.by_level((40, 1), (22, 2), (14, 3), (10, 5))
    changed = sorted(rng.sample(range(1, rows * columns + 1), rng.randint(1, rows * columns // 3 + 1)))
    # Paled, so that every sticker stands out from it.
    size = columns * _PATCH, rows * _PATCH
    backdrop = Image.blend(spec.background(size), canvas(*size)[0], 0.45)
    images = [backdrop.copy(), backdrop.copy()]
    for patch in range(1, rows * columns + 1):
        top, left = (place * _PATCH + 6 for place in divmod(patch - 1, columns))
        for number, (x, y) in enumerate(scatter(rng, per_patch, (_PATCH - 12, _PATCH - 12), 2 * radius + 4)):
            (form, other_form), (colour, other_colour) = rng.sample(SHAPES, 2), rng.sample(list(COLOURS.values()), 2)
            twin = (
                (form, colour)
                if number or patch not in changed
                else rng.choice([None, (other_form, colour), (form, other_colour)])
            )
            for image, sticker in zip(images, rng.sample([(form, colour), twin], 2), strict=True):
                if sticker:
                    shape(ImageDraw.Draw(image), sticker[0], (left + x, top + y), radius, sticker[1], "black")
    if spec.variant("list", "list", "list", "count") == "count":
        both, _ = canvas(2 * size[0] + 20, size[1])
        both.paste(images[0])
        both.paste(images[1], (size[0] + 20, 0))
        return Drawing(
            "In how many places do the left and the right picture differ? Give a whole number.",
            str(len(changed)),
            [both],
        )
    for pen in map(ImageDraw.Draw, images):
        for offset in range(_PATCH, max(size), _PATCH):
            pen.line((offset, 0, offset, size[1]), "white", 3)
            pen.line((0, offset, size[0], offset), "white", 3)
    prompt = (
        f"White lines divide both pictures into {rows} rows and {columns} columns of patches, numbered from 1, row by "
        "row from the top left. Which patches are not the same in the two? "
        'Reply with JSON that has their list under the key "different_patches".'
    )
    return Drawing(prompt, ", ".join(map(str, changed)), images)
