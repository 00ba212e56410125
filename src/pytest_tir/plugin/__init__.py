"""The pytest plugin. A project loads it with `pytest_plugins = ["pytest_tir.plugin"]`.

PYTEST_DONT_REWRITE: the entry point imports this package first, and pytest would then warn.
"""

from __future__ import annotations

from typing import Any

import pytest

from pytest_tir.plugin import options
from pytest_tir.plugin.startup import QuickStart


def pytest_addoption(parser: pytest.Parser) -> None:
    options.add_options(parser)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    """Registers the one object that fits this process. Their modules are imported here, to keep start-up short."""
    if config.option.help or config.option.version or getattr(config.option, "markers", False):
        return
    sent = getattr(config, "workerinput", {}).get("tir")
    with options.as_usage_error():
        given = None if hasattr(config, "workerinput") else options.given_values(config)
        if sent or given:
            config.pluginmanager.register(QuickStart(config))
            plugin = _gate(config, sent, given)
            if config.args_source is not pytest.Config.ArgsSource.ARGS:
                options.collect_the_suite(config)
        else:
            from pytest_tir.plugin.idle import Idle

            plugin = Idle(config)
    config.pluginmanager.register(plugin, "tir-gate")


def _gate(config: pytest.Config, sent: Any, given: Any) -> object:
    if sent:
        from pytest_tir.plugin.worker import Worker

        return Worker(config, sent)
    from pytest_tir.plugin.controller import Controller

    return Controller(config, given)
