"""Runs each contender alone in a fresh process."""

import multiprocessing
import os
import resource
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any

from bench.judge import GAP


@dataclass
class Clock:
    """A contender's link to the harness."""

    pipe: Connection
    seconds: float = 0.0
    peak_mb: float = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        """Count this stretch towards the current call."""
        self.pipe.send(("start", self.seconds))
        start = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - start
        self.peak_mb = megabytes(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        self.pipe.send(("stop", None))

    def record(self, gap: float) -> float:
        """End the current call, which left this gap. Returns its seconds."""
        seconds, self.seconds = self.seconds, 0.0
        self.pipe.send(("call", (seconds, gap, self.peak_mb)))
        return seconds

    def repeat(
        self, call: Callable[[], Any], judge: Callable[[Any], float], once_over: float = 3600
    ) -> None:
        """Time a first call, which is judged, and the same call again for about two seconds."""
        spent = gap = 0.0
        for count in range(10):
            with self.running():
                result = call()
            gap = gap if count else judge(result)
            del result
            seconds = self.record(gap)
            spent += seconds * (count > 0)
            if spent > 2 or seconds > once_over:
                break


@dataclass
class Timing:
    """The seconds, gap and peak megabytes of each call that ended."""

    calls: list[tuple[float, float, float]] = field(default_factory=list)
    stopped_at: float | None = None

    @property
    def passed(self) -> list[tuple[float, float, float]]:
        """A peer that rounding stalls just short of the gap has the benefit of the doubt."""
        reached, near = ([c for c in self.calls if c[1] <= most] for most in (GAP, 3 * GAP))
        return reached or near

    @property
    def best(self) -> float:
        """The seconds of the fastest call that reached the gap."""
        return min((call[0] for call in self.passed), default=float("inf"))


def megabytes(max_rss: int) -> float:
    """`ru_maxrss` is in bytes on macOS and in kilobytes elsewhere."""
    return max_rss * (1 if sys.platform == "darwin" else 1024) / 1e6


def measure(contender: Callable[..., None], *args: Any, limit: float = 3600) -> Timing:
    """Run `contender(clock, *args)`, and stop it if one call takes over `limit` seconds."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=_lead, args=(contender, Clock(theirs), *args))
    process.start()
    theirs.close()
    timing, left = Timing(), None
    try:
        while ours.poll(left):
            kind, value = ours.recv()
            left = max(0, limit - value) if kind == "start" else None
            if kind == "call":
                timing.calls.append(value)
        timing.stopped_at = limit
        os.killpg(process.pid, signal.SIGKILL)
    except EOFError:
        pass
    process.join()
    if process.exitcode and timing.stopped_at is None:
        raise ChildProcessError(f"{contender} failed")
    return timing


def _lead(contender: Callable[..., None], *args: Any) -> None:
    os.setpgid(0, 0)  # so that its own workers stop with it
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # standard output is for the table
    contender(*args)


def apart(function: Callable[..., Any], *args: Any) -> Any:
    """Call a function in a fresh process, so that this one stays small and idle."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, args)


def still_scipy_threads() -> None:
    """SciPy's wheel has a BLAS of its own, whose idle threads spin and take the cores from NumPy's.
    With one thread there, a peer built on its L-BFGS-B is up to five times as fast."""
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    pools = ThreadpoolController()
    paths = [pool["filepath"] for pool in pools.info() if "scipy.libs" in pool["filepath"]]
    pools.select(filepath=paths).limit(limits=1)


def on_gpu() -> bool:
    return os.environ["JAX_PLATFORMS"] != "cpu"


def device_name() -> str:
    """What JAX runs on."""
    import jax

    return jax.devices()[0].device_kind
