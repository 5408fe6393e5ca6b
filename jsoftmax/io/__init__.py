"""Reading and writing data, without JAX."""

from jsoftmax.io._dataset import Dataset, Schema
from jsoftmax.io._idx import load_idx, save_idx
from jsoftmax.io._load import SAMPLE, load_dataset, read_blocks

__all__ = ["SAMPLE", "Dataset", "Schema", "load_dataset", "load_idx", "read_blocks", "save_idx"]
