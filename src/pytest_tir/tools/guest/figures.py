"""Matplotlib's backend inside the sandbox: `plt.show()` sends the open figures to the model."""

import sys

from matplotlib.backends.backend_agg import FigureCanvasAgg

FigureCanvas = FigureCanvasAgg


def show(*args: object, **keywords: object) -> None:
    sys.modules["__main__"].screen.show_figures()
