"""Our options on pytest's command line and in its configuration file."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from pytest_tir.core.errors import UsageError
from pytest_tir.core.files import packaged_project
from pytest_tir.core.settings import NAMED_DATASETS, OPTIONS, Option
from pytest_tir.plugin.entry import SUITE_FOLDER, find_project, project_key

NO_MODEL = "The TIR suite needs a model. Give --model NAME, or set tir_model in pytest's configuration file."


def add_options(parser: pytest.Parser) -> None:
    group = parser.getgroup("tir", "TIR-Bench release gate")
    for option in OPTIONS:
        group.addoption(option.flag, **option.argparse_keywords())
        kind: Any = "bool" if option.is_switch else "linelist" if option.repeats else str | int | float
        parser.addini(f"tir_{option.name}", f"default for {option.flag}", kind, default=None)
    group.addoption("--tir-run", action="store_true", help="run the packaged suite, as `tir run` does")


@contextmanager
def as_usage_error() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None


def project_folder(config: pytest.Config) -> Path:
    here = config.invocation_params.dir
    return (
        config.stash.get(project_key, None)
        or find_project(here)
        or (config.inipath.parent if config.inipath and not (here / "thresholds.yaml").exists() else here)
    )


def suite_folder(config: pytest.Config) -> Path:
    own = project_folder(config) / SUITE_FOLDER
    return own if own.is_dir() and not config.option.tir_run else packaged_project() / SUITE_FOLDER


def collect_the_suite(config: pytest.Config) -> None:
    config.args = [str(suite_folder(config))]
    # The packaged conftest.py would only load this plugin, and pytest refuses that outside its root folder.
    conftest = str(packaged_project() / "conftest.py")
    if not config.pluginmanager.has_plugin(conftest):
        config.pluginmanager.register(ModuleType("conftest"), conftest)


def given_values(config: pytest.Config) -> dict[str, Any] | None:
    """The options as typed, or None where this session is not meant to gate a model."""
    typed = {option.name: config.getoption(f"tir_{option.name}") for option in OPTIONS}
    given = {o.name: _from_file(config, o) if typed[o.name] is None else typed[o.name] for o in OPTIONS}
    suite = suite_folder(config)
    named = config.args if config.args_source is pytest.Config.ArgsSource.ARGS else []
    paths = [Path(os.path.abspath(config.invocation_params.dir / arg.partition("::")[0])) for arg in named]
    is_asked_for = (
        config.option.tir_run
        or any(value is not None for value in typed.values())
        or any(path.is_relative_to(suite) for path in paths)
    )
    if given["model"] is None:
        if is_asked_for:
            raise UsageError(NO_MODEL)
        return None
    return given if is_asked_for or not paths or any(suite.is_relative_to(path) for path in paths) else None


def _from_file(config: pytest.Config, option: Option) -> Any:
    value = config.getini(f"tir_{option.name}")
    if option.is_path and value and value not in NAMED_DATASETS and config.inipath:
        return str(config.inipath.parent / os.path.expanduser(str(value)))
    return value
