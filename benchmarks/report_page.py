"""How long report.html takes to write and to open, and its size, for long replies beside a baseline.

Usage: python benchmarks/report_page.py
It needs the browsers that scripts/install_test_programs.sh installs.
"""

import os
import random
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from PIL import Image

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from browsers import BROWSERS, DESKTOP, Browser
from made_runs import made_result, write_page

PICTURES, RESPONSE_WORDS, THINKING_WORDS, REGRESSED = 1215, 2000, 2000, 0.1
# Until the browser has painted the first cards, from the start of the navigation.
PAINTED = "return new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
SEARCH = """const start = performance.now();
document.querySelector("#search").value = "no such words";
document.querySelector("#filters").requestSubmit();
return performance.now() - start"""


def draw_pictures(folder):
    """Smoothed noise, which takes about as many bytes as a photo."""
    generator = random.Random(0)
    for number in range(PICTURES):
        noise = Image.frombytes("RGB", (64, 48), generator.randbytes(64 * 48 * 3))
        noise.resize((1280, 960), Image.Resampling.BICUBIC).save(folder / f"{number}.jpg")


def made_run(count, seed, wrong_share):
    generator = random.Random(seed)
    words = " ".join(generator.choices(["maze", "left", "right,", "then", "wall.\n", "isn’t"], k=100_000))

    def prose(length):
        start = generator.randrange(len(words) - 6 * length)
        return words[start : start + 6 * length]

    def result(id):
        texts = {"response": f"{prose(RESPONSE_WORDS)} Answer: A", "thinking": prose(THINKING_WORDS)}
        return made_result(id, int(generator.random() >= wrong_share), image_1=f"{id % PICTURES}.jpg", **texts)

    return {id: [result(id)] for id in range(count)}


def processor_seconds(action):
    start = time.process_time()
    action()
    return time.process_time() - start


def time_writing(folder, count):
    page, now, before = folder / f"{count}.html", made_run(count, 1, REGRESSED), made_run(count, 2, 0)
    first, again, hurried = (
        processor_seconds(lambda file=file, hurry=hurry: write_page(file, now, before, hurry, data_folder=str(folder)))
        for file, hurry in ((page, False), (page, False), (folder / "hurried.html", True))
    )
    print(
        f"{count:,} samples: {page.stat().st_size / 1e6:.1f} MB; processor time {first:.2f} s at first, "
        f"{again:.2f} s with cached pictures, {hurried:.2f} s in a hurry"
    )
    return page


def time_opening(name, pages):
    browser = Browser(name)
    try:
        browser.resize(DESKTOP)
        for page in pages:
            opened = median(browser.open(page).run(PAINTED) for _ in range(5)) / 1000
            assert len(browser.texts("article")) == 25
            print(f"{name}, {page.name}: opens in {opened:.2f} s; first search {browser.run(SEARCH) / 1000:.2f} s")
    finally:
        browser.driver.quit()


def main():
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        os.environ["TIR_CACHE_DIR"] = str(folder / "cache")
        draw_pictures(folder)
        pages = [time_writing(folder, count) for count in (1215, 12_150)]
        for name in BROWSERS:
            time_opening(name, pages)


if __name__ == "__main__":
    main()
