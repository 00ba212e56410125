"""Read a dial or a thermometer."""

from __future__ import annotations

from decimal import Decimal

from PIL import Image

from pytest_tir.data.generate.shapes import canvas, polar, write
from pytest_tir.data.generate.spec import Drawing, SampleSpec


def draw(spec: SampleSpec) -> Drawing:
    rng = spec.random
    ticks, per_label = spec.by_level((10, 1), (30, 5), (50, 5), (100, 10))
    form = spec.variant("range", "integer", "decimal")
    step = Decimal(rng.choice(("0.1", "0.2", "0.5") if form == "decimal" else ("1", "2", "5")))
    is_dial = rng.random() < 0.6
    first = Decimal(0) if is_dial else step * per_label * rng.randint(0, 4)
    unit = rng.choice(("bar", "volts", "psi")) if is_dial else "degrees"
    question = f"What does this {'gauge' if is_dial else 'thermometer'} read, in {unit}?"
    if form == "range":
        ranges = {f"{first + step * t}-{first + step * (t + 1)}": t for t in spec.evenly_spaced(0, ticks - 6)}
        prompt, answer, chosen = spec.multiple_choice(f"{question} Pick the range.", list(ranges))
        reading = ranges[chosen] + 0.5
    else:
        reading = tick = rng.randint(1, ticks - 1)
        prompt = f"{question} Give {'one decimal place' if form == 'decimal' else 'a whole number'}."
        answer = str(first + step * tick)
    labels = {tick: f"{(first + step * tick).normalize():f}" for tick in range(0, ticks + 1, per_label)}
    return Drawing(prompt, answer, [(_dial if is_dial else _thermometer)(ticks, labels, reading, unit).reduce(2)])


def _dial(ticks: int, labels: dict[int, str], reading: float, unit: str) -> Image.Image:
    image, pen = canvas(1600, 1600, "#dde")
    centre = (800, 800)
    pen.circle(centre, 760, "white", "#333", 24)
    for tick in range(ticks + 1):
        angle = -135 + 270 * tick / ticks
        pen.line(
            [polar(centre, 620 if tick in labels else 665, angle), polar(centre, 715, angle)],
            "black",
            9 if tick in labels else 5,
        )
        if tick in labels:
            write(pen, polar(centre, 530, angle), labels[tick], 72)
    write(pen, (800, 1200), unit, 80)
    angle = -135 + 270 * reading / ticks
    pen.polygon(
        [
            polar(centre, 690, angle),
            polar(centre, 14, angle + 90),
            polar(centre, 90, angle + 180),
            polar(centre, 14, angle - 90),
        ],
        "red",
    )
    pen.circle(centre, 36, "#333")
    return image


def _thermometer(ticks: int, labels: dict[int, str], reading: float, unit: str) -> Image.Image:
    image, pen = canvas(800, 2000, "#fdf8ec")

    def height(tick: float) -> float:
        return 1700 - 1600 * tick / ticks

    pen.rounded_rectangle((250, 50, 330, 1820), 40, "white", "#333", 6)
    pen.circle((290, 1850), 85, "red", "#333", 6)
    pen.rectangle((262, height(reading), 326, 1820), "red")
    for tick in range(ticks + 1):
        pen.line((330, height(tick), 450 if tick in labels else 395, height(tick)), "black", 6 if tick in labels else 4)
        if tick in labels:
            write(pen, (560, height(tick)), labels[tick], 68)
    write(pen, (570, 1870), unit, 68)
    return image
