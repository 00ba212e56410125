"""Prints pip constraints that hold each direct dependency at the lowest version that pyproject.toml allows."""

import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement


def lower_bound(requirement):
    return next((part.version for part in requirement.specifier if part.operator in (">=", "==", "~=")), None)


def constraints(project):
    for required in map(Requirement, project["dependencies"]):
        if not lower_bound(required):
            sys.exit(f"pyproject.toml gives {required.name} no lower bound.")
        yield f"{required.name}=={lower_bound(required)}"
    for lines in project["optional-dependencies"].values():
        # OpenCV's versions end in a build number, so an extra is held only to the series of its bound.
        yield from (f"{extra.name}=={lower_bound(extra)}.*" for extra in map(Requirement, lines) if lower_bound(extra))


if __name__ == "__main__":
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    print(*constraints(project), sep="\n")
