"""Recovers answers from a sample's prompt and pixels alone. It shares no code with the generators."""

import re

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

HUES = {"red": 0, "orange": 31, "yellow": 53, "green": 129, "blue": 224, "purple": 283}


def options(prompt):
    return dict(re.findall(r"^([A-F])\. (.*)$", prompt, re.MULTILINE))


def shares(image):
    hue, saturation, _ = np.moveaxis(np.array(image.convert("HSV")).astype(float), 2, 0)
    return {name: np.mean((abs(hue * 360 / 255 - degrees) < 6) & (saturation > 120)) for name, degrees in HUES.items()}


def by_colour(prompt, images):
    measured, offered = shares(images[0]), options(prompt)
    if "%" not in prompt:
        return max(offered, key=lambda letter: measured[offered[letter]])
    share = 100 * next(value for name, value in measured.items() if re.search(rf"\b{name}\b", prompt))
    (letter,) = (letter for letter, text in offered.items() if abs(float(text[:-1]) - share) < 1)
    return letter


def maze(prompt, images):
    brightness = np.array(images[0]).sum(2)
    square = int(np.argmax(brightness.diagonal() > 0))
    is_open = brightness[square // 2 :: square, square // 2 :: square] > 0

    def arrives(moves):
        x = y = 1
        for move in moves:
            x, y = x + (move == "R") - (move == "L"), y + (move == "D") - (move == "U")
            if not is_open[y, x]:
                return False
        return x == y == len(is_open) - 2

    return (
        "".join(letter for letter, moves in options(prompt).items() if moves != "No answer" and arrives(moves)) or "F"
    )


def count_circles(image, threshold=None):
    brightness = np.array(image).max(2)
    labels, _ = ndimage.label(brightness > (threshold or 0.6 * brightness.max()))
    # A circle fills pi/4 of its box, a square all of it, and a triangle half.
    return sum(0.7 < np.mean(labels[box] > 0) < 0.87 for box in ndimage.find_objects(labels))


def contrast(prompt, images):
    return str(count_circles(images[0]))


def spot_difference(prompt, images):
    if len(images) == 1:
        pixels = np.array(images[0])
        width = max(range(pixels.shape[1] // 2, 100, -10), key=lambda w: np.mean(pixels[:, :w] == pixels[:, -w:]))
        changed = (pixels[:, :width] != pixels[:, -width:]).any(2)
        # One sticker's changed pixels may fall apart, but they lie within one cell of the unseen grid.
        return str(len({(y // 160, x // 160) for y, x in np.argwhere(changed)}))
    rows, columns = map(int, re.search(r"(\d+) rows and (\d+) columns", prompt).groups())
    changed = (np.array(images[0]) != np.array(images[1])).any(2)
    patches = changed.reshape(rows, changed.shape[0] // rows, columns, -1).any((1, 3))
    return ", ".join(str(number + 1) for number in np.flatnonzero(patches))


def _normalised(ink):
    ys, xs = np.nonzero(ink > 100)
    return np.array(Image.fromarray(ink[ys.min() : ys.max() + 1, xs.min() : xs.max() + 1]).resize((16, 16))).astype(
        float
    )


def word_search(prompt, images):
    ink = 255 - np.array(images[0].convert("L"))
    rows, columns = (ndimage.label((ink > 100).any(axis))[1] for axis in (1, 0))
    cells = (
        ink.reshape(rows, ink.shape[0] // rows, columns, -1)
        .swapaxes(1, 2)
        .reshape(rows * columns, ink.shape[0] // rows, -1)
    )
    # The asked character is told by its shape, not by being the rare one.
    ImageDraw.Draw(model := Image.new("L", (99, 99))).text(
        (20, 10), re.search(r"the (?:letter|digit) (\w)", prompt)[1], 255, ImageFont.load_default(60)
    )
    glyphs = {cell.tobytes(): cell for cell in cells}
    assert len(glyphs) == 2
    wanted = min(glyphs, key=lambda key: np.abs(_normalised(glyphs[key]) - _normalised(np.array(model))).sum())
    places = [divmod(number, columns) for number, cell in enumerate(cells) if cell.tobytes() == wanted]
    if "How many" in prompt:
        return str(len(places))
    ((row, column),) = places
    return f"[{row + 1}, {column + 1}]"


SOLVERS = {
    "color": by_colour,
    "refcoco": by_colour,
    "maze": maze,
    "contrast": contrast,
    "spot_difference": spot_difference,
    "word_search": word_search,
}
