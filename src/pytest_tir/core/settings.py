"""Every option, declared once for pytest's command line, its configuration file, `tir` and `run()`."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from pytest_tir.core.errors import UsageError

DEFAULT_MAX_TOKENS = 32_768
DEFAULT_TEMPERATURE = 0.0
NAMED_DATASETS = ("modelscope", "huggingface", "demo")
_FIELDS_THAT_WE_SEND = {
    "model": "--model",
    "messages": "--system-prompt",
    "max_tokens": "--max-tokens",
    "max_completion_tokens": "--max-tokens",
    "temperature": "--temperature",
    "stream": "--no-stream",
    "tools": "--tools",
}


def _name(value: Any) -> str:
    if not str(value).strip():
        raise ValueError("is empty. Is a variable unset?")
    return str(value).strip()


def _path(value: Any) -> str:
    return os.path.expanduser(_name(value))


def _key(value: Any) -> str | None:
    return str(value).strip() or None


def _number(kind: Callable[[str], float], least: float, most: float = 1e12) -> Callable[[Any], float]:
    def parse(value: Any) -> float:
        try:
            number = kind(str(value))
        except ValueError:
            number = math.nan
        if not least <= number <= most:
            bounds = f"from {least:g} to {most:,.0f}" if most < 1e12 else f"of at least {least:g}"
            raise ValueError(f"needs a {'whole ' if kind is int else ''}number {bounds}, not {value!r}.")
        return number

    return parse


def _duration(value: Any) -> float:
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)\s*([smh]?)", str(value).strip().lower())
    if not match:
        raise ValueError(f"needs seconds, or a time such as 90m or 2h, not {value!r}.")
    return min(float(match[1]) * {"m": 60, "h": 3600}.get(match[2], 1), 30 * 86_400)


def _time_limit(value: Any) -> float:
    if not (seconds := _duration(value)):
        raise ValueError("must be above 0.")
    return seconds


def _one_of(*choices: str) -> Callable[[Any], str]:
    def parse(value: Any) -> str:
        if str(value).lower() not in choices:
            raise ValueError(f"must be one of {', '.join(choices)}, not {value!r}.")
        return str(value).lower()

    return parse


def _names(values: list[str]) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(",".join(values).lower().replace(",", " ").split()))
    if not names:
        raise ValueError("is empty. Is a variable unset?")
    return names


def _shard(value: Any) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", str(value).strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise ValueError(f"needs I/N with I from 1 to N, such as 1/4, not {value!r}.")
    return int(match[1]), int(match[2])


def _headers(values: list[str]) -> tuple[tuple[str, str], ...]:
    matches = [re.fullmatch(r"([\w-]+) *[:=] *([!-~][ -~]*)", value.strip(), re.ASCII) for value in values]
    if not all(matches):
        raise ValueError("needs 'Name: value' in printable ASCII.")
    return tuple((match[1], match[2]) for match in matches if match)


def _extra_body(value: Any) -> dict[str, Any]:
    try:
        body = json.loads(value)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"is not valid JSON ({error}).") from None
    if not isinstance(body, dict):
        raise ValueError("needs a JSON object, such as '{\"top_p\": 0.9}'.")
    for name in body.keys() & _FIELDS_THAT_WE_SEND.keys():
        raise ValueError(f"can't set {name!r}: use {_FIELDS_THAT_WE_SEND[name]}.")
    if body.get("n", 1) != 1:
        raise ValueError("can't set 'n': one reply is scored for each sample.")
    return body


@dataclass(frozen=True)
class Option:
    name: str
    parse: Callable[[Any], Any]
    metavar: str
    help: str
    secret: bool

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def is_switch(self) -> bool:
        return self.parse is bool

    @property
    def repeats(self) -> bool:
        return self.parse in (_names, _headers)

    @property
    def is_path(self) -> bool:
        return self.parse is _path

    def argparse_keywords(self) -> dict[str, Any]:
        keywords: dict[str, Any] = {"dest": f"tir_{self.name}", "default": None, "help": self.help}
        if self.is_switch:
            return keywords | {"action": "store_true"}
        return keywords | {"action": "append" if self.repeats else "store", "metavar": self.metavar}


def _option(parse: Callable[[Any], Any], metavar: str, help: str, default: Any = None, secret: bool = False) -> Any:
    return field(default=default, repr=not secret, metadata={"option": (parse, metavar, help, secret)})


@dataclass(frozen=True)
class Settings:
    model: str = _option(_name, "NAME", "the model to gate, as the endpoint names it", "")
    api_url: str | None = _option(_name, "URL", "an OpenAI-compatible base URL (else OPENAI_BASE_URL)", secret=True)
    api_key: str | None = _option(_key, "KEY", "the endpoint's key (else TIR_API_KEY)", secret=True)

    dataset: str | None = _option(_path, "SOURCE", "a folder, an index file, modelscope, huggingface or demo")
    subsets: tuple[str, ...] = _option(_names, "A,B", "run only these subsets", ())
    limit: int | None = _option(_number(int, 1), "N", "run only the first N samples of each subset")
    shard: tuple[int, int] | None = _option(_shard, "I/N", "run part I of N ungated; `tir merge` gates the whole")

    thresholds: str | None = _option(_path, "FILE", "the floors (default: thresholds.yaml, else the packaged ones)")
    no_gate: bool = _option(bool, "", "only measure", False)
    baseline: str | None = _option(_path, "DIR", "fail if the model is worse than in this run")
    allow_different_settings: bool = _option(bool, "", "accept a baseline with other tools or request settings", False)
    stop_early: bool = _option(bool, "", "fail as soon as the evidence is decisive", False)

    run_dir: str | None = _option(_path, "DIR", "where to write the run (default: a new folder under tir-runs/)")
    resume: str | None = _option(_path, "DIR", "continue that run, asking only for samples with no score")
    concurrency: int = _option(_number(int, 1, 4096), "N", "requests in flight without -n (default 16)", 16)
    wait: float = _option(_duration, "SECONDS", "wait this long for a server that is still loading", 0.0)
    max_time: float | None = _option(_time_limit, "SECONDS", "stop as incomplete after this long")
    token_budget: int | None = _option(_number(int, 1), "N", "stop as incomplete after this many tokens")

    # None means that the default is sent, which a server may refuse; a value that the user set stays.
    max_tokens: int | None = _option(_number(int, 1), "N", "the token limit of a reply (default 32768)")
    temperature: float | None = _option(_number(float, 0, 100), "T", "the sampling temperature (default 0)")
    system_prompt: str | None = _option(str, "TEXT", "a system message before each sample")
    extra_body: dict[str, Any] | None = _option(_extra_body, "JSON", "more fields for each request", secret=True)
    header: tuple[tuple[str, str], ...] = _option(_headers, "'NAME: VALUE'", "one more HTTP header", (), secret=True)
    max_pixels: int | None = _option(_number(int, 1024), "N", "shrink images to at most N pixels")
    no_stream: bool = _option(bool, "", "ask for whole replies instead of streams", False)
    request_timeout: float = _option(_time_limit, "SECONDS", "the limit for one whole request (default 3600)", 3600.0)
    retries: int = _option(_number(int, 0, 1000), "N", "retries of a request after passing faults (default 12)", 12)

    judge_model: str | None = _option(_name, "NAME", "a model that finds the answer in a response")
    judge_api_url: str | None = _option(_name, "URL", "the judge's base URL (default: --api-url)", secret=True)
    judge_api_key: str | None = _option(_key, "KEY", "the judge's key (else TIR_JUDGE_API_KEY)", secret=True)
    judge_strategy: str | None = _option(
        _one_of("rule", "llm_recall", "llm"), "rule|llm_recall|llm", "when to ask the judge (default llm_recall)"
    )

    tools: str | None = _option(_one_of("python", "image"), "python|image", "let the model work on the images")
    max_turns: int = _option(_number(int, 1, 1000), "N", "turns with tools before the final answer (default 20)", 20)
    tool_timeout: float = _option(_time_limit, "SECONDS", "processor time for one python call (default 30)", 30.0)

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Settings:
        """Builds settings from values as typed, keyed by option name. None means not given."""
        values = {}
        for option in OPTIONS:
            if given.get(option.name) is not None:
                try:
                    values[option.name] = option.parse(given[option.name])
                except ValueError as error:
                    raise UsageError(f"{option.flag} {error}") from None
        settings = cls(**values)
        settings._refuse_contradictions()
        return settings

    @property
    def gated(self) -> bool:
        return not (self.no_gate or self.shard)

    @property
    def judge_mode(self) -> str | None:
        """llm_recall or llm. None where the rules score alone."""
        return self.judge_strategy or "llm_recall" if self.judge_model and self.judge_strategy != "rule" else None

    def _refuse_contradictions(self) -> None:
        if self.judge_strategy != "rule" and not self.judge_model and (self.judge_strategy or self.judge_api_url):
            raise UsageError("The judge needs --judge-model.")
        if self.stop_early and not self.gated:
            raise UsageError("--stop-early needs a gate, so it can't go with --no-gate or --shard.")
        if self.resume and self.run_dir and os.path.realpath(self.resume) != os.path.realpath(self.run_dir):
            raise UsageError("--resume continues a run in its own folder. Leave out --run-dir.")


OPTIONS = tuple(Option(entry.name, *entry.metadata["option"]) for entry in fields(Settings))


def join_values(args: list[str]) -> list[str]:
    """Rewrites `--model /a/path` as `--model=/a/path`, which pytest can't mistake for a test path."""
    takes_value = {option.flag for option in OPTIONS if not option.is_switch}
    joined: list[str] = []
    for arg in args:
        if joined and joined[-1] in takes_value and not re.fullmatch(r"--?[a-z][\w-]*(=.*)?", arg):
            joined[-1] += f"={arg}"
        else:
            joined.append(arg)
    return joined
