"""Shares out the memory budget: first to `X`, or else streams it, and then to the plan."""

from typing import NamedTuple

from jsoftmax._solver.planning.footprint import best_plan, footprint, least_footprint
from jsoftmax._solver.planning.plan import Plan
from jsoftmax._solver.planning.shape import Shape
from jsoftmax._validation.sizes import as_text

_MOST_FOR_X = 0.7  # of the budget; with less left, streaming beats so lean a plan
_NEWTON_ARRAYS = 12  # of the size of its Hessian, or of a chunk of rows


class TooLarge(ValueError):
    """No plan fits the memory budget."""


class MemoryBudget(NamedTuple):
    """The budget of one device, for fits in one precision. Sizes are in bytes."""

    shape: Shape
    itemsize: int
    budget: int
    taken: int  # by the data and the results

    def has_room_for(self, size: int) -> bool:
        """Whether an `X` of this size would leave enough to work with."""
        least = self.taken + self.itemsize * least_footprint(self.shape, 1)
        return size <= max(0, min(self.budget - least, _MOST_FOR_X * self.budget))

    def plan(self, lanes: int, hard: bool = False, span: bool = True) -> Plan:
        """The best plan that fits; a `TooLarge` if there is none."""
        shape = self.shape._replace(span=span)
        plan = best_plan(shape, lanes, (self.budget - self.taken) / self.itemsize, hard)
        if plan is None:
            needed = self.taken + self.itemsize * least_footprint(shape, lanes)
            raise TooLarge(
                f"{shape.d:,} features and {shape.n_classes:,} classes on these rows need "
                f"{as_text(needed)} on a device, but the memory budget is "
                f"{as_text(self.budget / 1.005)}"
                + (f"; try a width below {lanes}" if lanes > 1 else "")
            )
        return plan

    @property
    def newton_allowance(self) -> int:
        """The numbers in each large array of Newton's method, beside the leanest fit."""
        room = (self.budget - self.taken) // self.itemsize - least_footprint(self.shape, 1) // 2
        return max(0, room // _NEWTON_ARRAYS)

    def spare(self, lanes: int) -> int:
        """What is left over if this many lanes share the plan that one would get."""
        return self.budget - self.taken - self.itemsize * footprint(self.shape, self.plan(1), lanes)
