"""Tries the model, the judge and the sandbox once, before the samples start."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import replace

from pytest_tir.core.control import Control
from pytest_tir.core.errors import UsageError
from pytest_tir.core.sample import Sample
from pytest_tir.core.settings import DEFAULT_MAX_TOKENS, DEFAULT_TEMPERATURE, Settings
from pytest_tir.core.summary import Request, Setup
from pytest_tir.core.text import well_formed
from pytest_tir.data.dataset import Dataset
from pytest_tir.providers.client import Connection
from pytest_tir.providers.dialect import Dialect
from pytest_tir.providers.endpoint import Redactor, judge_endpoint, model_endpoint
from pytest_tir.providers.faults import Cause, Fault
from pytest_tir.providers.probe import QUESTION, probe, word_picture
from pytest_tir.providers.retry import Patience
from pytest_tir.runner.evaluate import opening, places_with_answers, toolbox_for
from pytest_tir.scoring.judge import judge_conversation
from pytest_tir.scoring.question import Kind, Question


def request_of(settings: Settings) -> Request:
    redactor = Redactor(model_endpoint(settings).secrets)
    return Request(
        max_tokens=settings.max_tokens or DEFAULT_MAX_TOKENS,
        temperature=DEFAULT_TEMPERATURE if settings.temperature is None else settings.temperature,
        system_prompt=well_formed(redactor.reply(settings.system_prompt or "")) or None,
        extra_body=redactor.data(settings.extra_body) or None,
        max_pixels=settings.max_pixels,
        tools=settings.tools,
        max_turns=settings.max_turns if settings.tools else None,
        tool_timeout=settings.tool_timeout if settings.tools == "python" else None,
    )


def image_bytes(dataset: Dataset, samples: Iterable[Sample]) -> dict[int, list[int]]:
    sizes = {}
    for sample in samples:
        with suppress(OSError):  # a missing image is that sample's error
            sizes[sample.id] = [(dataset.folder / name).stat().st_size for name in sample.images]
    return sizes


def connect_model(settings: Settings, dataset: Dataset, setup: Setup, control: Control) -> Connection:
    """Also writes into `setup` what the server said of itself."""
    picture = word_picture()
    if settings.tools == "python":
        from pytest_tir.tools.python_tool import check_sandbox

        check_sandbox(picture, places_with_answers(settings, dataset))
    toolbox = toolbox_for(settings, [picture], dataset, control)
    patience = Patience(settings.retries, settings.wait)
    asked = Connection(
        "endpoint", model_endpoint(settings), settings.model, Dialect.of(settings), settings.request_timeout, patience
    )
    found = probe(asked, lambda: opening(settings, QUESTION, [picture], toolbox), control)
    setup.endpoint, setup.missed_probe_word = repr(found.connection.endpoint), found.missed_word
    setup.served_model, setup.served_root = found.reply.model, found.root
    return found.connection


def connect_judge(settings: Settings, setup: Setup, control: Control) -> Connection | None:
    if not setup.judge:
        return None
    dialect, patience = Dialect(stream=not settings.no_stream), Patience(settings.retries, settings.wait)
    asked = Connection(
        "judge", judge_endpoint(settings), setup.judge.model, dialect, settings.request_timeout, patience
    )
    question = Question("How many legs has a tripod?", Kind.INTEGER)
    try:
        found = probe(asked, lambda: judge_conversation(question, "It has three."), control)
    except UsageError as error:
        # A judge that is there but unwell need not keep the model waiting: replies are kept for a resume.
        if isinstance(error.__cause__, Fault) and error.__cause__.cause in (Cause.PASSING, Cause.THROTTLED):
            return dataclasses.replace(asked, endpoint=asked.endpoint.spellings()[0])
        raise
    setup.judge = replace(setup.judge, served_model=found.reply.model)
    return found.connection
