"""The penalties. Each is a subclass of `Penalty` in a file of its own."""

from jsoftmax._objective.penalties.base import Penalty
from jsoftmax._objective.penalties.bounds import Bounded, BoundedGroups
from jsoftmax._objective.penalties.group_lasso import GroupLasso
from jsoftmax._objective.penalties.lasso import Lasso
from jsoftmax._objective.penalties.ridge import Ridge

__all__ = ["PENALTIES", "Penalty", "Ridge"]

PENALTIES: dict[str, type[Penalty]] = {
    "l2": Ridge,
    "l1": Lasso,
    "group": GroupLasso,
    "bounded": Bounded,
    "bounded group": BoundedGroups,
}
