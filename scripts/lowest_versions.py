"""Prints pip constraints that hold each direct dependency at the lowest version that pyproject.toml allows."""

import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement


def pinned(requirement):
    bounds = [part.version for part in requirement.specifier if part.operator in (">=", "==", "~=")]
    if not bounds:
        sys.exit(f"pyproject.toml gives {requirement.name} no lower bound.")
    return f"{requirement.name}=={bounds[0]}"


if __name__ == "__main__":
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    print(*(pinned(Requirement(line)) for line in project["dependencies"]), sep="\n")
