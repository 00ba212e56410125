"""The concurrency level and the order of samples, in real runs."""

import json
import threading
import time
from contextlib import contextmanager

from support import answer_of, error, output, read_results, write_dataset


class Crowd:
    def __init__(self):
        self.now = self.peak = 0
        self._lock = threading.Lock()

    @contextmanager
    def joined(self):
        with self._lock:
            self.now += 1
            self.peak = max(self.peak, self.now)
        try:
            yield
        finally:
            with self._lock:
                self.now -= 1


def test_the_default_level_grows_and_a_number_does_not(project, server):
    def reply(request):
        with crowd.joined():
            time.sleep(1 if crowd.peak <= 16 and request.id < 50 else 0)
        return answer_of(request.id)

    write_dataset(project.data, 60)
    server.reply, crowd = reply, Crowd()
    assert project.run().ret == 0
    assert crowd.peak > 16
    crowd = Crowd()
    assert project.run("--concurrency", 16, "--run-dir", "fixed").ret == 0
    assert crowd.peak <= 16


def test_slots_that_overflow_together_use_up_no_retry(project, server):
    def reply(request):
        with crowd.joined():
            time.sleep(0.2)
            return error(500, "Context size has been exceeded.") if crowd.now > 1 else answer_of(request.id)

    server.reply, crowd = reply, Crowd()
    result = project.run("--retries", 1)
    assert result.ret == 0, output(result)
    assert crowd.peak > 1


def test_the_baselines_slowest_samples_start_first(project, server, mode):
    assert project.run("--run-dir", "base").ret == 0
    results = read_results(project.path / "base")
    lines = (json.dumps(line | {"seconds": id * 5 % 13}) + "\n" for id, line in results.items())
    (project.path / "base/samples.jsonl").write_text("".join(lines))
    server.requests.clear()
    project.run("--baseline", "base", *(mode or ["--concurrency", 1]))
    slowest_first = sorted(results, key=lambda id: -(id * 5 % 13))
    # Two workers can overtake each other, but none starts a sample while one that is two places ahead still waits.
    assert sorted(server.asked) == sorted(results)
    assert all(slowest_first.index(id) <= place + bool(mode) for place, id in enumerate(server.asked))
