"""Reading and writing data, on one process or on several. Only a `mesh` brings in JAX."""

from jsoftmax.io._atomic import atomic_write, check_writable
from jsoftmax.io._csv_output import save_table, write_csv
from jsoftmax.io._dataset import Dataset
from jsoftmax.io._idx import load_idx, save_idx
from jsoftmax.io._labels import counted
from jsoftmax.io._load import SAMPLE, load_dataset, read_blocks
from jsoftmax.io._npy import load_npy
from jsoftmax.io._process_group import ProcessGroup
from jsoftmax.io._schema import Schema
from jsoftmax.io._sources import source_files

__all__ = [
    "SAMPLE",
    "Dataset",
    "ProcessGroup",
    "Schema",
    "atomic_write",
    "check_writable",
    "counted",
    "load_dataset",
    "load_idx",
    "load_npy",
    "read_blocks",
    "save_idx",
    "save_table",
    "source_files",
    "write_csv",
]
