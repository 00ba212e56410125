"""run.json: what was run, and the one verdict that every output shows."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import msgspec

from pytest_tir.core.checks import EXIT_CODES, Check, Finding, Row, Verdict
from pytest_tir.core.sample import SampleId, id_order

FORMAT = 1
Selection = dict[str, list[SampleId]]  # sample ids by subset


class DataIdentity(msgspec.Struct, frozen=True):
    name: str  # tir-bench, demo, generated or custom
    fingerprint: str
    sizes: dict[str, int]
    folder: str | None = None

    def describe(self) -> str:
        what = {
            "tir-bench": "TIR-Bench",
            "demo": "the demo's generated samples, whose scores are not TIR-Bench scores",
            "generated": "generated samples, whose scores are not TIR-Bench scores",
        }.get(self.name, "custom data, not TIR-Bench")
        return f"{what} ({sum(self.sizes.values()):,} samples, fingerprint {self.fingerprint})"


class Request(msgspec.Struct, frozen=True):
    """The settings that can change a model's answers, as they were asked for. Names are those of the options."""

    max_tokens: int | None = None
    temperature: float | None = None
    system_prompt: str | None = None
    extra_body: dict[str, Any] | None = None
    max_pixels: int | None = None
    tools: str | None = None
    max_turns: int | None = None
    tool_timeout: float | None = None


class Judge(msgspec.Struct, frozen=True):
    model: str
    strategy: str
    served_model: str | None = None

    def __str__(self) -> str:
        return f"{self.model} ({self.strategy})"


class Shard(msgspec.Struct, frozen=True):
    index: int
    count: int
    whole: Selection  # of all shards together


class Setup(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    model: str
    served_model: str | None = None
    served_root: str | None = None
    endpoint: str | None = None
    request: Request | None = None  # null for responses that came from elsewhere
    judge: Judge | None = None
    data: DataIdentity
    scorer_version: int
    package_version: str
    started: str
    missed_probe_word: bool = False
    shard: Shard | None = None
    selected: Selection = {}


class Usage(msgspec.Struct, frozen=True):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    median_seconds: float | None = None
    p95_seconds: float | None = None


class Summary(Setup, kw_only=True):
    verdict: Verdict = "incomplete"
    partial: bool = False
    reasons: list[str] = []
    findings: list[Finding] = []
    notes: list[str] = []
    overall: Row = msgspec.field(default_factory=lambda: Row(n=0, selected=0))
    subsets: dict[str, Row] = {}
    checks: list[Check] = []
    statuses: dict[str, int] = {}
    usage: Usage = Usage()
    adaptations: list[str] = []
    thresholds: str | None = None
    baseline: str | None = None
    resume_command: str | None = None
    run_dir: str | None = None

    @classmethod
    def of(cls, setup: Setup) -> Summary:
        return cls(**{name: getattr(setup, name) for name in Setup.__struct_fields__})

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]

    @property
    def rows(self) -> dict[str, Row]:
        return self.subsets | {"overall": self.overall}

    @property
    def headline(self) -> str:
        return f"{self.verdict}{' (partial)' if self.partial else ''}"


def selection_of(samples: Iterable[tuple[str, SampleId]]) -> Selection:
    selection: Selection = {}
    for task, id in sorted(set(samples), key=lambda sample: (sample[0], id_order(sample[1]))):
        selection.setdefault(task, []).append(id)
    return selection


def members(selection: Selection) -> list[tuple[str, SampleId]]:
    return [(task, id) for task, ids in selection.items() for id in ids]


def request_differences(before: Request | None, now: Request | None, ignoring: tuple[str, ...] = ()) -> list[str]:
    if before is None or now is None:
        return []
    return [
        f"--{name.replace('_', '-')} was {getattr(before, name)!r} and is now {getattr(now, name)!r}"
        for name in Request.__struct_fields__
        if name not in ignoring and getattr(before, name) != getattr(now, name)
    ]


def differences(before: Setup, now: Setup, same_model: bool = True) -> list[str]:
    """Why results of these two can't be parts of one run."""
    pairs: dict[str, tuple[str | None, str | None]] = {
        "the data set's fingerprint": (before.data.fingerprint, now.data.fingerprint),
        "the judge": (str(before.judge), str(now.judge)),
    }
    if same_model:
        pairs["the model"] = before.model, now.model
        pairs["the model that the server names"] = before.served_model, now.served_model
        pairs["the model's root in /models"] = before.served_root, now.served_root
    # A server that did not say leaves nothing to compare.
    found = [
        f"{name} was {old!r} and is now {new!r}" for name, (old, new) in pairs.items() if old and new and old != new
    ]
    return found + request_differences(before.request, now.request)
