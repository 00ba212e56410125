"""The threads that work ahead of the tests."""

import threading
import time
from types import SimpleNamespace

from pytest_tir.runner.pool import Pool


def test_cases_are_still_reported_while_the_pool_keeps_the_processor_busy():
    may_end, recorded = threading.Event(), []

    def evaluate(sample):
        while sample.id > 3 and not may_end.is_set():
            pass
        return sample.id

    samples = [SimpleNamespace(id=id) for id in range(1, 10)]
    pool = Pool(samples, SimpleNamespace(evaluate=evaluate, close=lambda: None), recorded.append, 1)
    try:
        time.sleep(0.3)
        assert [pool.wait_for(id, 60) for id in (1, 2, 3)] == [True] * 3
        assert not pool.wait_for(4, 0)
    finally:
        may_end.set()
    assert pool.wait_for(9, 60)
    assert recorded == list(range(1, 10))
