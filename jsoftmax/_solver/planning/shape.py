"""All that a plan depends on."""

from __future__ import annotations

from typing import Literal, NamedTuple

from jsoftmax._objective.penalties import Kind

# "tensor" is a GPU with bfloat16 matrix units.
Processor = Literal["cpu", "gpu", "tensor"]


class Shape(NamedTuple):
    """The sizes of a problem, and where it runs."""

    n: int  # on each device
    d: int
    n_classes: int
    stored: int | None = None  # about how many non-zeros, if `X` is sparse
    penalty: Kind = "l2"
    even: bool = True  # all features have the same penalty factor
    processor: Processor = "cpu"
    devices: int = 1
    streamed: bool = False
    working_type: bool = True  # `X` needs no widening
    span: bool = True  # the rows may be rotated into their span
    whole: bool = False  # work on all rows at once, in the given columns

    @property
    def rotatable(self) -> bool:
        """Whether the features may be mixed: that leaves an even L2 penalty as it is."""
        return self.penalty == "l2" and self.even and self.stored is None
