"""One trial's requests. Whatever a server makes us change for them stays with that trial."""

from __future__ import annotations

import math
import re
from dataclasses import replace

from pytest_tir.core.faults import Cause, Fault
from pytest_tir.core.message import Conversation, Reply
from pytest_tir.core.picture import Picture
from pytest_tir.data.images import enlarged, padded, shrunk
from pytest_tir.providers.client import Client

_FEWEST_PIXELS = 128 * 128
_FIRST_SHORTEST_SIDE, _LAST_SHORTEST_SIDE = 32, 512
_FIRST_WIDEST_RATIO, _LAST_WIDEST_RATIO = 128, 2
_LONGEST_ENLARGED_SIDE = 2048
_ABOUT_SIZE = (Cause.CONTEXT_OVERFLOW, Cause.IMAGE_TOO_LARGE, Cause.IMAGE_TOO_SMALL, Cause.IMAGE_TOO_NARROW)
_IMAGE_COUNT_ADVICE = (
    "Raise the server's limit of images in a request: --limit-mm-per-prompt in vLLM, "
    "--limit-mm-data-per-request in SGLang."
)


class TrialChat:
    """A `Chat`."""

    def __init__(self, client: Client, max_pixels: int | None = None, is_scored: bool = False) -> None:
        """A reply that `is_scored` is first checked for images that the server dropped."""
        self._is_scored = is_scored
        self.form = client.connection.form
        self.replies: list[Reply] = []
        self.wasted: list[int] = []  # the tokens of attempts that failed
        self._client = client
        self._asked_max_pixels = self._max_pixels = max_pixels
        self._shortest_side, self._widest_ratio = 1, math.inf
        self._sent: dict[Picture, Picture] = {}
        self._seen: set[Picture] = set()  # these keep their size, because the model may have named places in them

    def ask(self, conversation: Conversation) -> Reply:
        before = self.form, self._max_pixels, self._shortest_side, self._widest_ratio, dict(self._sent)
        try:
            return self._ask_until_taken(conversation)
        except Fault:
            # None of the changes helped, and a tool loop may go on in another way.
            self.form, self._max_pixels, self._shortest_side, self._widest_ratio, self._sent = before
            raise

    def _ask_until_taken(self, conversation: Conversation) -> Reply:
        has_asked_again = False
        while True:
            messages = [
                replace(
                    message, parts=[part if isinstance(part, str) else self.as_sent(part) for part in message.parts]
                )
                for message in conversation.messages
            ]
            sent = replace(conversation, messages=messages)
            try:
                reply = self._client.request(sent, self.form, wasted=self.wasted)
            except Fault as fault:
                if fault.cause is Cause.FILTERED:
                    return Reply(finish_reason="content_filter", refusal=str(fault))
                if fault.cause is Cause.TOO_MANY_IMAGES:
                    raise fault.saying(f"{fault.detail} {_IMAGE_COUNT_ADVICE}") from None
                # Our own token limit gives way before an image does, and comes back for a smaller image.
                if form := self.form.for_one_trial(fault):
                    self.form = form
                elif fault.cause in _ABOUT_SIZE and not has_asked_again:
                    # A changed picture can change the score, so the refusal must first prove lasting.
                    has_asked_again = True
                elif self._refit(fault, [self.as_sent(new) for new in conversation.pictures if new not in self._seen]):
                    self.form = replace(self.form, limit=self._client.connection.form.limit)
                    self._sent = {picture: self._sent[picture] for picture in self._seen}
                else:
                    raise
            else:
                if self._is_scored and reply.may_drop_images and sent.pictures and reply.prompt_tokens:
                    self._refuse_dropped_image(sent, reply)
                self._seen.update(conversation.pictures)
                self.replies.append(reply)
                return reply

    @property
    def tokens(self) -> int:
        """All that the server has counted, failed attempts included."""
        return sum(self.wasted) + sum(
            (reply.prompt_tokens or 0) + (reply.completion_tokens or 0) for reply in self.replies
        )

    def as_sent(self, picture: Picture) -> Picture:
        if picture not in self._sent:
            fitted = shrunk(picture, self._max_pixels)
            if max(fitted.size) * math.ceil(self._shortest_side / min(fitted.size)) <= _LONGEST_ENLARGED_SIDE:
                fitted = enlarged(fitted, self._shortest_side)
            self._sent[picture] = padded(fitted, self._widest_ratio, self._shortest_side)
        return self._sent[picture]

    def changed_pictures(self, smaller: bool) -> list[str]:
        """A line for each picture that was sent smaller than it is, or for each that was sent larger."""
        why = "--max-pixels" if smaller and self._max_pixels == self._asked_max_pixels else "the server refused it"
        return [
            "{}x{} to {}x{} ({})".format(*given.size, *sent.size, why)
            for given, sent in self._sent.items()
            if sent is not given and (sent.pixels < given.pixels) == smaller
        ]

    def _refuse_dropped_image(self, sent: Conversation, reply: Reply) -> None:
        """The oldest image is dropped first. If the prompt is as long without it, the model never saw it."""
        first = sent.pictures[0]
        messages = [replace(each, parts=[part for part in each.parts if part is not first]) for each in sent.messages]
        counted = self._client.request(replace(sent, messages=messages), replace(self.form, limit=1, logprobs=False))
        if counted.prompt_tokens == reply.prompt_tokens:
            raise Fault(Cause.REJECTED, "The server dropped an image to fit its context. Raise OLLAMA_CONTEXT_LENGTH.")

    def _refit(self, fault: Fault, pictures: list[Picture]) -> bool:
        """Moves the bound on pictures that the fault is about. False if that has nothing more to give."""
        if not pictures:
            return False
        if fault.cause in (Cause.IMAGE_TOO_LARGE, Cause.CONTEXT_OVERFLOW) or _lost_its_limit(fault, self.form.limit):
            # Padding may undo a shrink, so the bound must fall by itself too.
            largest = min(max(picture.pixels for picture in pictures), self._max_pixels or math.inf)
            if is_possible := largest > _FEWEST_PIXELS:
                self._max_pixels = int(largest) // 2
            return is_possible
        if fault.cause is Cause.IMAGE_TOO_SMALL:
            shortest = min(min(picture.size) for picture in pictures)
            self._shortest_side = _FIRST_SHORTEST_SIDE if shortest < _FIRST_SHORTEST_SIDE else 2 * shortest
            return shortest < _LAST_SHORTEST_SIDE
        if fault.cause is Cause.IMAGE_TOO_NARROW:
            widest = max(max(picture.size) / min(picture.size) for picture in pictures)
            self._widest_ratio = min(_FIRST_WIDEST_RATIO, max(widest / 2, _LAST_WIDEST_RATIO))
            return widest > _LAST_WIDEST_RATIO
        return False


def _lost_its_limit(fault: Fault, limit: int | None) -> bool:
    """We left the limit out to make room, and this server needs one."""
    return limit is None and fault.status == 400 and bool(re.search(r"max_\w*tokens.*required", fault.detail, re.I))
