"""Progress bars, on standard error and only on a terminal."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from jsoftmax._runtime.compilation.notice import on_a_terminal


def share_done(gap: float, tol: float) -> float:
    """The share of the digits of `tol`, taken as 1 to 16, that a fit at this gap has gained."""
    return math.log(gap if 1e-16 < gap < 1 else 1) / math.log(min(max(tol, 1e-16), 0.1))


@contextmanager
def progress_bar(title: str, shown: bool) -> Iterator[Callable[[float, str], None]]:
    """Yield a function that takes the share of the work done, and a note to show beside it."""
    if not (shown and on_a_terminal()):
        yield lambda share, note: None
        return

    from tqdm import tqdm

    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
    with tqdm(desc=title, total=1, bar_format=layout, leave=False) as bar:

        def update(share: float, note: str) -> None:
            bar.n = min(1, max(bar.n, share))
            bar.set_postfix_str(note)

        yield update
