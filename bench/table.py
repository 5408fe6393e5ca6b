"""The table: a row for each of our interfaces on each case, beside the fastest peer."""

import math
import sys
from collections.abc import Callable
from typing import Any, Self

from bench.harness import Timing, measure
from bench.judge import GAP

HEADER = """\
| Case | Interface | First, s | Later, s | Gap | MB | Fastest peer | s | MB | Lead |
| --- | --- | ---: | ---: | ---: | ---: | --- | ---: | ---: | ---: |"""
faults: list[str] = []  # our rows that missed the gap, and peers that crashed


def heading(text: str) -> None:
    print(f"| **{text}** |{' |' * 9}", flush=True)


class Contest:
    """One case. Every contender is logged to standard error; the rows are printed at the end.

    A peer is stopped at `patience` times our time, or once it has clearly lost to another peer.
    """

    def __init__(self, title: str, patience: float = 30) -> None:
        self._title, self._patience = title, patience
        self._ours: dict[str, Timing] = {}
        self._peers: dict[str, Timing] = {}

    @property
    def limit(self) -> float:
        ours = next(iter(self._ours.values())).best
        best = min((timing.best for timing in self._peers.values()), default=math.inf)
        return min(1 + self._patience * ours, 1 + 1.5 * best, 20 + best, 3600)

    def ours(self, name: str, contender: Callable[..., None], *args: Any) -> None:
        self._ours[name] = self._logged(name, measure(contender, *args))
        if not all(gap <= GAP for _, gap, _ in self._ours[name].calls):
            faults.append(f"{self._title}: {name} missed the gap")

    def peer(self, name: str, contender: Callable[..., None], *args: Any, extra: float = 0) -> None:
        """`extra` seconds are allowed for compiling."""
        try:
            timing = measure(contender, *args, limit=self.limit + extra)
        except ChildProcessError:
            faults.append(f"{self._title}: {name} failed")
        else:
            self._peers[name] = self._logged(name, timing)

    def unjudged(self, name: str, contender: Callable[..., None], *args: Any) -> None:
        """A peer that counts whatever its gap, which is then shown beside its name."""
        calls = self._logged(name, measure(contender, *args)).calls
        self._peers[f"{name}, to {calls[0][1]:.0e}"] = Timing([(s, 0, mb) for s, _, mb in calls])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error:
            return
        peer = min(self._peers, key=lambda name: self._peers[name].best, default="")
        theirs, above = self._peers.get(peer, Timing()), ""
        seconds = theirs.best
        if peer and not theirs.passed:  # the least time after which one was stopped or gave up
            spent = {name: t.stopped_at or t.calls[-1][0] for name, t in self._peers.items()}
            stopped = [name for name in spent if self._peers[name].stopped_at]
            peer = min(stopped or spent, key=spent.__getitem__)
            seconds, above = spent[peer], "> "
        for number, (name, ours) in enumerate(self._ours.items()):
            first, gap, _ = ours.calls[0]
            later = min(call[0] for call in ours.calls[-9:])
            cells = [self._title * (not number), name, _digits(first), _digits(later)]
            cells += [f"{gap:.0e}" if gap else "", _memory(ours)]
            shown = peer and not number
            cells += [peer, above + _digits(seconds), _memory(theirs)] if shown else [""] * 3
            cells.append(f"{above}{seconds / later:.1f}" if peer else "")
            print(f"| {' | '.join(cells)} |", flush=True)

    def _logged(self, name: str, timing: Timing) -> Timing:
        calls = ", ".join(f"{seconds:.3g} s to {gap:.0e}" for seconds, gap, _ in timing.calls[-4:])
        stopped = f"; stopped at {timing.stopped_at:.3g} s" if timing.stopped_at else ""
        print(f"{self._title}: {name}: {calls}{stopped}", file=sys.stderr, flush=True)
        return timing


def _digits(seconds: float) -> str:
    return f"{seconds:.{max(0, 2 - math.floor(math.log10(seconds)))}f}"


def _memory(timing: Timing) -> str:
    return f"{timing.passed[0][2]:.0f}" if timing.passed and timing.passed[0][2] else ""
