"""The pytest11 entry point. Every pytest run on the machine loads it, and outside our projects it does nothing.

pytest picks its root folder and configuration file before it knows our options, so it takes the value in
`--model /a/path` for a test path and looks there. This module puts that right, and keeps keys out of pytest's output.

PYTEST_DONT_REWRITE: pytest would warn when this module is imported before it can rewrite its asserts.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Generator
from pathlib import Path

import pytest

from pytest_tir.core.project import PLUGIN, SUITE_FOLDER, suite_project

project_key = pytest.StashKey[Path]()
typed_key = pytest.StashKey[list[str]]()  # the arguments with their secrets
_restart_key = pytest.StashKey[bool]()


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None]:
    here = early_config.invocation_params.dir
    existing = {arg: Path(os.path.abspath(here / arg.partition("::")[0])) for arg in args if not arg.startswith("-")}
    existing = {arg: path for arg, path in existing.items() if os.path.exists(path)}
    if "--tir-run" not in args and not any(map(suite_project, [here, *existing.values()])):
        return (yield)

    from pytest_tir.core.settings import OPTIONS, join_values
    from pytest_tir.plugin import internals

    existing = {arg: path for arg, path in existing.items() if arg in internals.early_test_paths(early_config)}
    test_paths = [path for arg, path in existing.items() if arg in join_values(args)]
    project = next(filter(None, map(suite_project, test_paths or [here])), None)
    if project is None and "--tir-run" not in args:
        return (yield)
    typed = list(map(str, early_config.invocation_params.args))
    added = shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))
    joined = early_config.stash[typed_key] = join_values(typed)
    if join_values(added) != added:
        os.environ["PYTEST_ADDOPTS"] = shlex.join(join_values(added))
    # --debug logs these arguments. xdist starts its workers with them, and by then --run-dir exists.
    secret = {option.flag for option in OPTIONS if option.secret}
    flags = [arg.partition("=")[0] for arg in joined]
    internals.set_arguments(
        early_config, [f"{flag}=[redacted]" if flag in secret else arg for flag, arg in zip(flags, joined, strict=True)]
    )
    if project and not parser.parse_known_args(args).noconftest:
        if any(arg in added + typed and arg not in join_values(added) + joined for arg in existing):
            # The wrong configuration file is already read. Only a fresh start honours all of the right one.
            early_config.stash[_restart_key] = True
            internals.load_conftests_of(early_config, None)
            args.clear()
        else:
            early_config.stash[project_key] = project
            early_config.pluginmanager.import_plugin(PLUGIN)
            parsed = parser.parse_known_args(args)
            models = ("tir_model", "tir_model_function")
            is_gating = any(
                getattr(parsed, name) is not None or early_config.getini(name) is not None for name in models
            )
            # A gate needs none of the project's other conftest files, nor what they import.
            internals.load_conftests_of(
                early_config, parsed.file_or_dir or ([str(project / SUITE_FOLDER)] if is_gating else [])
            )
    yield
    parsed, unknown = parser.parse_known_and_unknown_args(args)
    if (names := tuple(arg.partition("=")[0] for arg in unknown if arg.startswith("--"))) and not parsed.help:
        from pytest_tir.core.text import closest

        # pytest would print the values too, and a mistyped option's may be a key.
        hint = closest(names[0], (option.flag for option in OPTIONS))
        raise pytest.UsageError(
            f"unrecognized arguments: {' '.join(names)}" + (f". Did you mean {hint}?" if hint else "")
        )


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    if _restart_key not in config.stash:
        return None
    return pytest.main(config.stash[typed_key], plugins=list(config.invocation_params.plugins or ()))
