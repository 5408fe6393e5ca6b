"""Pure: the loss and its gradient, the penalties, and the design matrix. Begin with `loss.py`."""
