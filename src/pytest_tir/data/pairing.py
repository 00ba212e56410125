"""Finds which samples of two versions of a data set are the same, by their content and not by their ids."""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pytest_tir.core.result import Result
from pytest_tir.core.sample import Sample, SampleId
from pytest_tir.data.index import question_key

_NUMBER_WITH_COMMAS = re.compile(r"\D*[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?[^\d\])]*")


class ImageFiles(NamedTuple):
    """What tells a sample's images from others. Format 1 stored no hashes, and a file of responses has neither."""

    byte_counts: Sequence[int] = ()
    hashes: Sequence[str] = ()

    @classmethod
    def of(cls, result: Result) -> ImageFiles:
        return cls(result.image_bytes, result.image_hashes)

    def differ_from(self, other: ImageFiles) -> bool:
        return any(ours and theirs and list(ours) != list(theirs) for ours, theirs in zip(self, other, strict=True))


@dataclass(frozen=True)
class Pairing:
    same: dict[SampleId, SampleId]  # the earlier id of each present sample that is unchanged
    changed: list[Sample]
    new: list[Sample]
    left_over: list[Sample]  # earlier samples that are neither the same as a present one nor its older version


@dataclass(frozen=True)
class _Content:
    sample: Sample
    question: Hashable
    files: ImageFiles

    @classmethod
    def of(cls, sample: Sample, images: Mapping[SampleId, ImageFiles]) -> _Content:
        # The fingerprint takes the number 1,234 and the list [1, 234] for one reference, but no scorer does.
        question = question_key(sample), bool(_NUMBER_WITH_COMMAS.fullmatch(sample.answer))
        return cls(sample, question, images.get(sample.id, ImageFiles()))

    def is_same_as(self, other: _Content) -> bool:
        """An image's name counts only where a hash is lacking."""
        has_hashes = self.files.hashes and other.files.hashes
        is_named_alike = has_hashes or self.sample.images == other.sample.images
        return self.question == other.question and bool(is_named_alike) and not self.files.differ_from(other.files)


def pair_samples(
    earlier: Sequence[Sample],
    earlier_images: Mapping[SampleId, ImageFiles],
    present: Sequence[Sample],
    present_images: Mapping[SampleId, ImageFiles],
) -> Pairing:
    """Pairs one to one. Samples are the same if their task, prompt, references, rule and images are."""
    old = {sample.id: _Content.of(sample, earlier_images) for sample in earlier}
    new = {sample.id: _Content.of(sample, present_images) for sample in present}

    def match(key: Callable[[_Content], Hashable], must_be_same: bool) -> dict[SampleId, SampleId]:
        """Takes the pairs with equal keys out of `old` and `new`. A key of None matches nothing."""
        waiting: defaultdict[Hashable, deque[_Content]] = defaultdict(deque)
        for content in old.values():
            waiting[key(content)].append(content)
        waiting.pop(None, None)
        pairs = {}
        for id, content in list(new.items()):
            if (others := waiting.get(key(content))) and (not must_be_same or content.is_same_as(others[0])):
                pairs[id] = others.popleft().sample.id
                del new[id], old[pairs[id]]
        return pairs

    # The id goes first, so that each of several copies of a sample is paired with itself.
    same = match(lambda c: c.sample.id, True)
    same |= match(lambda c: (c.question, *c.files.hashes) if c.files.hashes else None, True)
    same |= match(lambda c: (c.question, *c.sample.images), True)
    # The rest only decides whether a sample is called changed, or new and gone.
    changed = match(lambda c: (c.sample.prompt, *c.sample.images), False) | match(lambda c: c.sample.id, False)
    return Pairing(
        same,
        [sample for sample in present if sample.id in changed],
        [content.sample for content in new.values()],
        [content.sample for content in old.values()],
    )
