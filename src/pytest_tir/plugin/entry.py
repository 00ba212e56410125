"""The pytest11 entry point. Every pytest run on the machine loads it, and outside our projects it does nothing.

pytest picks its root folder and configuration file before it knows our options, so it takes the value in
`--model /a/path` for a test path and looks there. This module puts that right.

PYTEST_DONT_REWRITE: pytest would warn when this module is imported before it can rewrite its asserts.
"""

from __future__ import annotations

import dataclasses
import os
import shlex
from collections.abc import Generator
from pathlib import Path

import pytest

SUITE_FOLDER = "tests_tir"
PLUGIN = "pytest_tir.plugin"
project_key = pytest.StashKey[Path]()
_restart_key = pytest.StashKey[list[str]]()
_PROJECT_FILES = ("pyproject.toml", "pytest.toml", "pytest.ini", "tox.ini", "setup.cfg", "setup.py", ".git")


def find_project(start: Path) -> Path | None:
    """The nearest folder with our suite and a conftest.py that loads us, without leaving the project of `start`."""
    for folder in (start, *start.parents):
        conftest = folder / "conftest.py"
        if (
            os.path.isdir(folder / SUITE_FOLDER)
            and os.path.isfile(conftest)
            and PLUGIN.encode() in conftest.read_bytes()
        ):
            return folder
        if any(os.path.exists(folder / name) for name in _PROJECT_FILES):
            break
    return None


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None]:
    here, known = early_config.invocation_params.dir, early_config.known_args_namespace
    existing = {arg: Path(os.path.abspath(here / arg.partition("::")[0])) for arg in known.file_or_dir}
    existing = {arg: path for arg, path in existing.items() if os.path.exists(path)}
    if not any(map(find_project, [here, *existing.values()])):
        return (yield)

    from pytest_tir.core.settings import join_values

    test_paths = [path for arg, path in existing.items() if arg in join_values(args)]
    project = next(filter(None, map(find_project, test_paths or [here])), None)
    if project is None:
        return (yield)
    typed = list(map(str, early_config.invocation_params.args))
    added = shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))
    joined = join_values(typed)
    was_misled = any(arg in added + typed and arg not in join_values(added) + joined for arg in existing)
    if join_values(added) != added:
        os.environ["PYTEST_ADDOPTS"] = shlex.join(join_values(added))
    if was_misled and not known.noconftest:
        # The wrong configuration file is already read. Only a fresh start honours all of the right one.
        early_config.stash[_restart_key] = joined
        known.noconftest = True
        args.clear()
    elif not known.noconftest:
        # xdist starts its workers with these arguments, and by then --run-dir exists.
        early_config.invocation_params = dataclasses.replace(early_config.invocation_params, args=tuple(joined))
        early_config.stash[project_key] = project
        early_config.pluginmanager.import_plugin(PLUGIN)
        parsed = parser.parse_known_args(args)
        is_gating = parsed.tir_model is not None or early_config.getini("tir_model") is not None
        # A gate needs none of the project's other conftest files, nor what they import.
        known.file_or_dir = parsed.file_or_dir or ([str(project / SUITE_FOLDER)] if is_gating else [])
    return (yield)


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    if _restart_key not in config.stash:
        return None
    return pytest.main(config.stash[_restart_key], plugins=list(config.invocation_params.plugins or ()))
