"""The pytest plugin. A project loads it with `pytest_plugins = ["pytest_tir.plugin"]`."""

from __future__ import annotations

import pytest

from pytest_tir.plugin import options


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
        if sent:
            from pytest_tir.plugin.worker import Worker

            plugin: object = Worker(config, sent)
        elif given:
            from pytest_tir.plugin.controller import Controller

            plugin = Controller(config, given)
        else:
            from pytest_tir.plugin.idle import Idle

            plugin = Idle(config)
    if (sent or given) and config.args_source is not pytest.Config.ArgsSource.ARGS:
        options.collect_the_suite(config)
    config.pluginmanager.register(plugin, "tir-gate")
