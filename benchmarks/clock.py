"""Times a block of code. Times are in milliseconds."""

import time
from contextlib import contextmanager


@contextmanager
def timed(count=1):
    """Gives a dict that, after the block, holds its CPU time in all threads and its wall time."""
    sample = {}
    cpu, wall = time.process_time(), time.perf_counter()
    yield sample
    sample["cpu"] = (time.process_time() - cpu) * 1000 / count
    sample["seconds"] = time.perf_counter() - wall
    sample["wall"] = sample["seconds"] * 1000 / count


def mean(samples):
    return {key: sum(sample[key] for sample in samples) / len(samples) for key in ("cpu", "wall")}
