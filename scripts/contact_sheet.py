"""Lays out samples of every task of a generated data set on one sheet.

python scripts/contact_sheet.py DATA SHEET.jpg [TASK...]
"""

import sys
import textwrap

from PIL import Image, ImageDraw, ImageFont, ImageOps

from pytest_tir.data.dataset import open_dataset

CELL, CAPTION = 380, 92
# Each of the four levels, in different forms of question.
POSITIONS = (0, 9, 14, 19)


def main(source, target, *tasks):
    dataset = open_dataset(source)
    tasks = tasks or list(dataset.identity.sizes)
    sheet = Image.new("RGB", (len(POSITIONS) * CELL, len(tasks) * (CELL + CAPTION)), "#eee")
    pen = ImageDraw.Draw(sheet)
    for row, task in enumerate(tasks):
        samples = dataset.select([task], None)
        for column, sample in enumerate(samples[position] for position in POSITIONS):
            x, y = column * CELL + 5, row * (CELL + CAPTION) + 5
            room = (CELL - 10) // len(sample.images)
            for number, name in enumerate(sample.images):
                with Image.open(dataset.folder / name) as image:
                    sheet.paste(ImageOps.contain(image, (CELL - 10, room - 2)), (x, y + number * room))
            prompt = " ".join(
                line[:12] + "..." if line[1:3] == ". " and len(line) > 16 else line
                for line in sample.prompt.split("\n")
            )
            lines = [f"{sample.name}, answer: {sample.answer}"[:66], *textwrap.wrap(prompt, 62, max_lines=4)]
            pen.multiline_text((x, y + CELL - 6), "\n".join(lines), "black", ImageFont.load_default(12))
    sheet.save(target, quality=80)


if __name__ == "__main__":
    main(*sys.argv[1:])
