"""Separates thinking that a server left in the text from the response itself."""

from __future__ import annotations

import re
from typing import Literal

_NAME = r"(?:seed:)?(?:think|thinking|thought|reasoning)"
_TAG = re.compile(
    rf"(?P<open><{_NAME}>|◁think▷|\[THINK\]|<\|begin_of_thought\|>|<\|channel\|>analysis|<\|channel>thought)"
    rf"|</{_NAME}>|◁/think▷|\[/THINK\]|<\|end_of_thought\|>|<\|channel\|>final<\|message\|>|<channel\|>",
    re.IGNORECASE,
)


def _may_hold_a_tag(text: str) -> bool:
    """Far quicker than the search for a whole tag."""
    return "<" in text or "◁" in text or ("[" in text and "think]" in text.lower())


def place_of_thinking(text: str) -> Literal["tags", "closing_tag"] | None:
    """A text that closes a block without opening it shows that the chat template opened it."""
    first = _may_hold_a_tag(text) and _TAG.search(text)
    return None if not first else "tags" if first["open"] else "closing_tag"


def split_thinking(text: str) -> tuple[str, str]:
    """Returns the thinking and the response."""
    if not _may_hold_a_tag(text):
        return "", text
    thinking: list[str] = []
    response: list[str] = []
    position, inside = 0, False
    for tag in _TAG.finditer(text):
        (thinking if inside else response).append(text[position : tag.start()])
        if not tag["open"] and not inside:
            # A chat template may open the block in the prompt, so a lone closing tag ends thinking too.
            thinking += response
            response = []
        position, inside = tag.end(), bool(tag["open"])
    if not position:
        return "", text
    rest = text[position:]
    if inside:
        # Some models forget the closing tag, and end on their answer tag all the same.
        start = rest.rfind("<answer>") if rest.rstrip().endswith("</answer>") else -1
        thinking.append(rest[:start] if start >= 0 else rest)
        rest = rest[start:] if start >= 0 else ""
    return "\n".join(filter(None, thinking)).strip(), "\n".join(filter(None, [*response, rest])).strip()
