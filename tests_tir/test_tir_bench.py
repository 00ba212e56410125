"""One case for each sample. Run it with `pytest --model NAME --api-url URL`."""

import pytest


def test_sample(tir_result):
    """The model is shown the sample, and the task's rule scores its reply.

    The best models get four samples in ten wrong, so a wrong answer is an expected failure.
    Only the gate, which sums these scores, fails the session.
    """
    if tir_result.score < 1:
        pytest.xfail(tir_result.describe())
