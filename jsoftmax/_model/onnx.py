"""A model as an ONNX graph, for serving without Python."""

import json
import os
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from jsoftmax._model.model import Model
from jsoftmax.io import atomic_write

_OPSET = 17
_MOST_ROUNDING = 1e-3  # of a logit, by features in float32
_MOST_COEFFICIENTS = 2**27  # well within protobuf's 2 GiB


def export_onnx(
    model: Model, path: str | os.PathLike[str], *, dtype: DTypeLike | None = None
) -> None:
    """Write a graph from the input "X" to the outputs "label" and "probabilities".

    `X` holds the (rows, d) features, encoded as the model has them; the metadata names them.

    Args:
        dtype: Of `X` and of the probabilities: float32 or float64. By default the first, unless the
            features lie so far from zero that it would spoil the predictions.
    """
    if not isinstance(model, Model):
        raise TypeError(f"export_onnx takes a Model first, not a {type(model).__name__}")
    if not find_spec("onnx"):
        raise ImportError("this needs onnx; install it with: pip install onnx")
    from onnx import TensorProto, helper, numpy_helper

    dtype = np.dtype(_least_type(model) if dtype is None else dtype)
    if dtype not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, not {dtype}")
    if model.coef.size > _MOST_COEFFICIENTS:
        raise ValueError(f"an ONNX file is limited to {_MOST_COEFFICIENTS:,} coefficients")
    (K, d), classes, real = model.coef.shape, _labels(model), helper.np_dtype_to_tensor_dtype(dtype)
    constants = {"coef": model.coef.astype(float), "intercept": model.intercept.astype(float)}
    nodes = [
        helper.make_node("Cast", ["X"], ["features"], to=TensorProto.DOUBLE),
        helper.make_node("Gemm", ["features", "coef", "intercept"], ["logits"], transB=1),
        helper.make_node("Softmax", ["logits"], ["softmax"], axis=1),
        helper.make_node("Cast", ["softmax"], ["probabilities"], to=real),
        helper.make_node("ArgMax", ["logits"], ["best"], axis=1, keepdims=0),
        helper.make_node("Gather", ["classes", "best"], ["label"]),
    ]
    tensors = [numpy_helper.from_array(v, k) for k, v in (constants | {"classes": classes}).items()]
    outputs = [
        helper.make_tensor_value_info("label", tensors[-1].data_type, ["rows"]),
        helper.make_tensor_value_info("probabilities", real, ["rows", K]),
    ]
    inputs = [helper.make_tensor_value_info("X", real, ["rows", d])]
    graph = helper.make_graph(nodes, "softmax regression", inputs, outputs, tensors)
    opsets = [helper.make_opsetid("", _OPSET)]
    proto = helper.make_model_gen_version(graph, opset_imports=opsets, producer_name="jsoftmax")
    facts = {
        "classes": classes.tolist(),
        "feature_names": model.schema.feature_names,
        "schema": model.schema.to_dict(),
    }
    helper.set_model_props(proto, {k: json.dumps(v, ensure_ascii=False) for k, v in facts.items()})
    with atomic_write(path) as file:
        file.write(proto.SerializeToString())


def _least_type(model: Model) -> type:
    """Terms that cancel show in the intercepts, and in the features' means if those are known."""
    spans, sizes = model.schema.spans, np.zeros(model.coef.shape[1])
    for column, mean in model.schema.means.items():
        sizes[spans[column].start] = abs(mean)
    terms = abs(model.coef) @ (sizes + (0 if model.std is None else model.std)) + abs(
        model.intercept
    )
    return np.float64 if terms.max() * np.finfo(np.float32).eps > _MOST_ROUNDING else np.float32


def _labels(model: Model) -> Any:
    """Whole numbers as int64. Bytes, and numbers too large for that, become text."""
    classes = model.classes
    if classes.dtype.kind in "bf":
        return classes
    if classes.dtype.kind in "iu" and classes.max() < 2**63:
        return classes.astype(np.int64)
    texts = np.char.decode(classes, "latin-1") if classes.dtype.kind == "S" else classes
    return np.array(list(map(str, texts)), object)
