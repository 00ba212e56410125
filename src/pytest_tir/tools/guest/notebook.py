"""Inside the sandbox: what code that was written for a notebook, or for older libraries, takes for granted."""

from __future__ import annotations

import ast
import builtins
import importlib
import io
import logging
import sys
import warnings
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from PIL import Image

from .screen import Screen

# The models' own harnesses import these beforehand. Here each is imported when code first names it.
_USUAL_NAMES = {
    **{name: name for name in ("base64", "cv2", "io", "json", "math", "matplotlib", "numpy", "os", "random", "re")},
    **{"np": "numpy", "pd": "pandas", "plt": "matplotlib.pyplot", "string": "string", "PIL": "PIL"},
}


def import_usual_names(tree: ast.AST, namespace: dict[str, Any]) -> None:
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            name = node.value.id
            if name in _USUAL_NAMES and name not in namespace:
                namespace[name] = importlib.import_module(_USUAL_NAMES[name])


def install(screen: Screen) -> None:
    """Sends every usual way to show an image to `screen`, and keeps the libraries' warnings from it."""
    warnings.showwarning = _do_nothing
    logging.lastResort = logging.NullHandler()
    vars(builtins).update(display=screen.show, exit=sys.exit, quit=sys.exit)
    _set(Image.Image, show=lambda image, title=None: screen.show(image))
    _set(Image, ANTIALIAS=Image.Resampling.LANCZOS)

    def open_image(data: Any = None, filename: Any = None, **_: Any) -> Image.Image:
        source = filename or data
        return Image.open(io.BytesIO(source) if isinstance(source, bytes) else source)

    display, ipython = ModuleType("IPython.display"), ModuleType("IPython")
    _set(display, display=lambda *values, **_: screen.show(*values), Image=open_image, clear_output=_do_nothing)
    _set(ipython, display=display, get_ipython=_do_nothing, version_info=(9, 0, 0, ""))
    sys.modules.update({"IPython": ipython, "IPython.display": display})

    def adapt_backends(module: Any) -> None:
        _set(
            module.FigureManagerBase,
            show=lambda manager: screen.show(manager.canvas.figure),
            pyplot_show=lambda **_: screen.show_open_figures(),
        )

    def adapt_pyplot(module: Any) -> None:
        _set(module.cm, get_cmap=module.get_cmap)

    def adapt_opencv(module: Any) -> None:
        def imshow(title: str, pixels: Any) -> None:
            pixels = module.convertScaleAbs(pixels, alpha=255) if pixels.dtype.kind == "f" else pixels
            screen.show(Image.fromarray(pixels[..., 2::-1] if pixels.ndim == 3 else pixels))

        _set(module, imshow=imshow, waitKey=_do_nothing, namedWindow=_do_nothing, destroyAllWindows=_do_nothing)

    adapters: dict[str, Callable[[Any], None]] = {
        "matplotlib": lambda module: _set(module, use=_do_nothing),
        "matplotlib.backend_bases": adapt_backends,
        "matplotlib.pyplot": adapt_pyplot,
        "cv2": adapt_opencv,
        "numpy": lambda module: _set(module, int=int, float=float, trapz=getattr(module, "trapezoid", None)),
    }
    sys.meta_path.insert(0, _AfterImport(adapters))


class _AfterImport:
    """Adapts a module when it is imported. To import them all at the start would take a second."""

    def __init__(self, adapters: dict[str, Callable[[Any], None]]) -> None:
        self._adapters = adapters

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in self._adapters else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_adapt(module: ModuleType) -> None:
                execute(module)
                self._adapters[name](sys.modules[name])

            _set(spec.loader, exec_module=execute_and_adapt)
        return spec


def _set(target: object, **attributes: Any) -> None:
    for name, value in attributes.items():
        setattr(target, name, value)


def _do_nothing(*args: Any, **keywords: Any) -> None:
    pass
