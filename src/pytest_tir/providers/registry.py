"""The wire protocols by name."""

from __future__ import annotations

from pytest_tir.providers.api import ModelApi
from pytest_tir.providers.chat import ChatApi
from pytest_tir.providers.function import FunctionApi
from pytest_tir.providers.responses import ResponsesApi

HTTP_APIS: dict[str, type[ModelApi]] = {"chat": ChatApi, "responses": ResponsesApi}  # what --api takes
APIS: dict[str, type[ModelApi]] = {**HTTP_APIS, "function": FunctionApi}
