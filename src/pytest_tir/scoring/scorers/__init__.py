"""One file for each kind of answer: how it is read, and the rule that scores it."""

from pytest_tir.core.sample import Sample


def reference_problem(sample: Sample, question: object) -> str | None:
    from pytest_tir.scoring import registry

    return registry.problem_with(sample, {})
