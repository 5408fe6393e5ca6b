"""What a status leaves unsaid about a fit without a penalty."""

import numpy as np

from jsoftmax._model.model import Model
from jsoftmax._solver.planning.newton_plan import MOST_NEWTON_PARAMETERS, NewtonPlan


def separation(model: Model, code: int, column: int, alone: int) -> str:
    names = model.schema.feature_names
    feature, label = repr(names[column]) if names else column, model.classes.tolist()[code]
    if alone:
        return f"feature {feature} alone separates rows of class {label!r} from those of others"
    return f"several features, led by {feature}, separate rows of class {label!r} from others"


def unproven(plan: NewtonPlan, unpenalised: np.ndarray) -> str:
    """Why the proof on a spanning tree has failed."""
    why = "no optimum was shown to exist, and some classes may be separable"
    if plan.columns <= unpenalised.sum():
        why = (
            f"no proof can be had for {unpenalised.sum():,} unpenalised features: the limit is "
            f"{MOST_NEWTON_PARAMETERS - 1:,}, or less in a small memory budget"
        )
    return f"{why}; use a small positive lam"
