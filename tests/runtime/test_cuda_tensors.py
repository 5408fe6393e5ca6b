"""PyTorch's tensors on a GPU: with a mock everywhere, and for real where there is one."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs

import jsoftmax as js
from jsoftmax._runtime import resident


class Tensor:
    """Like PyTorch's, it can be exported only while its own device is the current one."""

    is_cuda, current = True, 0

    def __init__(self, values, index):
        self.values, self.dtype, self.device = values, values.dtype, SimpleNamespace(index=index)

    def detach(self):
        return self

    contiguous = detach

    def cpu(self):
        return SimpleNamespace(dtype=self.dtype, numpy=lambda: self.values)

    def export(self):
        if self.device.index != Tensor.current:
            raise BufferError("Can't export tensors on a different CUDA device index")
        return jax.numpy.asarray(self.values)


@pytest.fixture
def gpus(monkeypatch):
    """The list of the GPUs that JAX has, to be filled with their numbers."""

    @contextmanager
    def device(chosen):
        before, Tensor.current = Tensor.current, chosen.index
        yield
        Tensor.current = before

    numbers = []
    mock = SimpleNamespace(**vars(jax))
    mock.dlpack = SimpleNamespace(from_dlpack=Tensor.export)
    mock.local_devices = lambda: (
        [SimpleNamespace(platform="gpu", local_hardware_id=number) for number in numbers]
        or jax.devices("cpu")
    )
    monkeypatch.setattr(resident, "jax", mock)
    monkeypatch.setattr(resident, "SMALL_ELEMENTS", 0)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=SimpleNamespace(device=device)))
    return numbers


@pytest.mark.parametrize(("numbers", "index"), [([], 0), ([0], 1)])
def test_a_tensor_on_a_gpu_that_jax_lacks_goes_through_the_host(gpus, numbers, index):
    gpus += numbers
    X, y = blobs(d=4, K=3)
    assert resident.as_resident(Tensor(X, index)) is None
    assert_array_equal(js.fit(Tensor(X, index), Tensor(y, index)).coef, js.fit(X, y).coef)


def test_a_tensor_on_the_second_gpu_is_shared(gpus):
    gpus += [0, 1]
    X = np.arange(6.0).reshape(3, 2)
    assert_array_equal(resident.as_resident(Tensor(X, 1)), X, strict=True)
    assert Tensor.current == 0


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    return torch


@pytest.fixture
def jax_gpus(torch):
    if jax.default_backend() != "gpu":
        pytest.skip("JAX has no GPU")
    return jax.local_devices()


def output_of(script, **environment):
    environment["PYTHONPATH"] = os.pathsep.join(map(str, Path(__file__).parents[1:3]))
    command = [sys.executable, "-c", script]
    return subprocess.check_output(command, env=os.environ | environment, text=True).split()


@pytest.mark.parametrize("index", [0, 1])
def test_real_tensor_is_fitted_on_its_own_gpu(torch, jax_gpus, index):
    if index >= len(jax_gpus):
        pytest.skip("there is no second GPU")
    X, y = blobs(d=4, K=3)
    tensor = torch.tensor(X, device=f"cuda:{index}", requires_grad=True)
    assert resident.as_resident(tensor).unsafe_buffer_pointer() == tensor.data_ptr()
    model = js.fit(tensor, torch.tensor(y, device=tensor.device))
    assert_allclose(model.objective, js.fit(X, y).objective, rtol=2e-6)
    assert torch.cuda.current_device() == 0


def test_real_tensor_is_fitted_by_a_jax_without_gpus(torch):
    script = """if True:
        import jsoftmax as js, torch
        from reference import blobs
        X, y = blobs(d=4, K=3)
        print((js.fit(torch.tensor(X, device="cuda"), y).coef == js.fit(X, y).coef).all())
    """
    assert output_of(script, JAX_PLATFORMS="cpu") == ["True"]


def test_real_budget_leaves_out_what_another_process_holds(torch, jax_gpus):
    script = """if True:
        import jax
        from jsoftmax._runtime.memory.free import free_memory
        print(free_memory(jax.local_devices()[:1]))
    """
    left = 4 * 2**30
    held = torch.empty(max(0, torch.cuda.mem_get_info(0)[0] - left), dtype=torch.uint8, device=0)
    try:
        (found,) = output_of(script, XLA_PYTHON_CLIENT_PREALLOCATE="false")
    finally:
        del held
        torch.cuda.empty_cache()
    assert 0.2 * left < int(found) <= 0.8 * left
