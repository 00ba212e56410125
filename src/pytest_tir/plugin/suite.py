"""One pytest case for each sample, in whichever process runs the tests."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from collections.abc import Generator
from typing import Any

import pytest

from pytest_tir.core.result import Result
from pytest_tir.core.sample import Sample
from pytest_tir.core.settings import Settings
from pytest_tir.core.summary import Selection, members, selection_of
from pytest_tir.data.dataset import Dataset

FIXTURE = "tir_result"
_result_key = pytest.StashKey[Result]()


def sample_of(item: pytest.Item) -> Sample | None:
    sample: Sample | None = item.callspec.params.get(FIXTURE) if hasattr(item, "callspec") else None
    return sample


def _ignore_pillows_warnings(config: pytest.Config) -> None:
    """They tell of odd metadata in photos that it reads well, and a project's filters may make them errors."""
    typed = config.known_args_namespace
    for module in ("PIL.Image", "PIL.JpegImagePlugin", "PIL.PngImagePlugin", "PIL.TiffImagePlugin"):
        warnings.filterwarnings("ignore", module=module)
        # pytest applies these last, anew for each test.
        typed.pythonwarnings = [*(typed.pythonwarnings or ()), f"ignore:::{module}"]


class Suite(ABC):
    dataset: Dataset

    def __init__(self, config: pytest.Config, settings: Settings) -> None:
        self.config, self.settings = config, settings
        _ignore_pillows_warnings(config)
        self.before_sharding: Selection = {}
        self.is_dry = any(
            config.getoption(name, False)
            for name in ("collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test", "cacheshow")
        )

    @abstractmethod
    def result_of(self, sample: Sample) -> Result | None:
        """Waits for the sample's result. None if the run has stopped without it."""

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if FIXTURE in metafunc.fixturenames:
            for name in self.dataset.identity.sizes:
                self.config.addinivalue_line("markers", f"{name}: the samples of this subset")
            marks = {name: getattr(pytest.mark, name) for name in self.dataset.identity.sizes}
            samples = self.dataset.select(self.settings.subsets, self.settings.limit)
            cases = [pytest.param(sample, id=sample.name, marks=marks[sample.task]) for sample in samples]
            metafunc.parametrize(FIXTURE, cases, indirect=True)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        """Acts last, on what -k, -m and other plugins have left."""
        yield
        samples = {item: sample for item in items if (sample := sample_of(item))}
        self.before_sharding = selection_of((sample.task, sample.id) for sample in samples.values())
        if self.settings.shard:
            index, count = self.settings.shard
            # Dealt out like cards, subset by subset, so that every shard gets its share of the slow ones.
            own = {id for _, id in members(self.before_sharding)[index - 1 :: count]}
            self.config.hook.pytest_deselected(items=[item for item, sample in samples.items() if sample.id not in own])
            items[:] = [item for item in items if item not in samples or samples[item].id in own]
        if self.settings.stop_early:
            from pytest_tir.gate.early_stop import turn_of

            items.sort(key=lambda item: turn_of(samples[item].id) if item in samples else b"")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool | None:
        """Waits here, where pytest captures no output, so that progress can show."""
        sample = sample_of(item)
        if sample is None or self.is_dry:
            return None
        if (result := self.result_of(sample)) is None:
            item.session.shouldstop = item.session.shouldstop or "the run stopped"
            return True
        item.stash[_result_key] = result
        return None

    @pytest.fixture
    def tir_result(self, request: pytest.FixtureRequest) -> Result | None:
        """What came of this case's sample: its `score`, `status`, `extracted` and `response`."""
        result = request.node.stash.get(_result_key, None)
        if result and result.score is None:
            pytest.fail(result.describe(), pytrace=False)
        return result  # type: ignore[no-any-return]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> pytest.TestReport | None:
        """Spares the traceback that pytest renders for each xfail, which costs more than the rest of a sample."""
        if call.when != "call" or _result_key not in item.stash:
            return None
        if call.excinfo and not call.excinfo.errisinstance(pytest.xfail.Exception):
            return None
        result = item.stash[_result_key]
        outcome: Any = "skipped" if call.excinfo else "passed"
        return pytest.TestReport(
            item.nodeid,
            item.location,
            dict.fromkeys(item.keywords, 1),
            outcome,
            result.describe() if call.excinfo else None,
            "call",
            duration=result.seconds or 0,
            start=call.start,
            stop=call.stop,
            user_properties=item.user_properties,
        )
