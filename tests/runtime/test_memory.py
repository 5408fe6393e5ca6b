"""The memory budget: blocks, narrow types, streaming, and refusals."""

import subprocess
import sys
import tracemalloc
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

import jsoftmax as js
from jsoftmax._objective.design import Dense, Design, Layout, dense
from jsoftmax._objective.design.streamed import Reader
from jsoftmax._objective.penalties import PENALTIES
from jsoftmax._runtime import devices
from jsoftmax._runtime.fitter import Fitter
from jsoftmax._solver import loop, state
from jsoftmax._solver.planning import footprint
from jsoftmax._solver.planning.plan import make_plan
from jsoftmax._solver.planning.shape import Shape
from jsoftmax._solver.prepare import prepare
from jsoftmax._solver.problem import Terms
from jsoftmax._solver.rebuilding import Built
from jsoftmax._validation import sizes

TIGHT = 2_600_000  # bytes, for the rows below


@pytest.fixture(scope="module")
def rows():
    X, y = reference.blobs(20_001, 32, 4, spread=0.4)
    X = (X * np.logspace(-1, 1, 32) + 3).astype(np.float32)
    return X, y, reference.optimum(X, y, 1e-4)[0]


@pytest.fixture
def placed(monkeypatch):
    """Each `X` and plan that a fit is given."""
    seen, original = [], Fitter._prepare

    def spy(self, dtype, plan):
        original(self, dtype, plan)
        seen.append((self._problem.objective.design.X, plan))

    monkeypatch.setattr(Fitter, "_prepare", spy)
    return seen


def storages(placed):
    return {type(matrix).__name__ for matrix, _ in placed}


def gap(model, X, y, least):
    assert model.converged
    return reference.gap(reference.objective(model.coef, model.intercept, X, y, model.lam), least)


@pytest.mark.parametrize("layout", ["<f4", ">f4", "<f8", "fortran"])
def test_a_file_over_the_budget_is_streamed_to_the_optimum(rows, layout, tmp_path, placed):
    X, y, least = rows
    np.save(tmp_path / "X.npy", np.asfortranarray(X) if layout == "fortran" else X.astype(layout))
    model = js.fit(np.load(tmp_path / "X.npy", mmap_mode="r"), y, memory=TIGHT)
    assert gap(model, X, y, least) < 1e-6
    assert storages(placed) == {"Streamed"}
    _, plan = placed[0]
    assert plan.watch < plan.pool < len(X) / 8


@pytest.mark.slow
def test_streaming_keeps_float64_where_it_is_needed(rows, placed):
    X, y = rows[0].astype(np.float64), rows[1]
    X[:, 0] = 1.7e9 + 10 * X[:, 0]
    model = js.fit(X, y, memory=2 * TIGHT)
    assert storages(placed) == {"Streamed"}
    assert reference.model_gap(model, X, y) < 1e-6


@pytest.mark.filterwarnings("ignore:the best lam")
def test_a_streamed_sweep_scores_as_one_in_memory(rows, placed):
    X, y, _ = rows
    whole, streamed = (js.sweep(X, y, [1, 1e-2], cv=2, memory=m) for m in (None, TIGHT))
    assert storages(placed) == {"Dense", "Streamed"}
    np.testing.assert_allclose(streamed.fold_scores, whole.fold_scores, rtol=1e-3)
    np.testing.assert_allclose(streamed.train_scores, whole.train_scores, rtol=1e-3)


@pytest.mark.slow
def test_a_streamed_l1_fit_agrees_with_one_in_memory(rows, placed):
    whole, streamed = (js.fit(*rows[:2], 1e-2, l1_ratio=1, memory=m) for m in (None, TIGHT))
    assert storages(placed) == {"Dense", "Streamed"}
    assert streamed.converged
    assert streamed.objective == pytest.approx(whole.objective, rel=2e-6)


def test_the_next_block_is_read_before_it_is_asked_for():
    asked = []

    class Watched(np.ndarray):
        def __getitem__(self, rows):
            asked.append(rows.start)
            return np.asarray(self)[rows]

    X = np.arange(20.0).reshape(10, 2)
    reader = Reader(X.view(Watched), 11, X.dtype)
    reader.block(0, 4)
    reader._thread.submit(int).result()
    assert sorted(asked) == [0, 4]
    np.testing.assert_array_equal(reader.block(4, 4), X[4:8])
    np.testing.assert_array_equal(reader.block(7, 4), [*X[7:], [0, 0]])
    assert asked.count(4) == asked.count(7) == 1


@pytest.mark.parametrize(
    "dtype",
    [
        np.float16,
        pytest.param(jnp.bfloat16, marks=pytest.mark.slow),
        pytest.param(np.uint8, marks=pytest.mark.slow),
    ],
)
def test_narrow_features_stay_narrow(dtype, placed):
    X, y = reference.blobs(70_000, 64, 2, spread=0.2)
    X = (X * 20 + 128).clip(0, 255).astype(dtype)
    js.fit(X, y)
    tracemalloc.start()
    model = js.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert placed[-1][0].X.dtype == dtype
    assert peak < 4 * X.size
    assert model.converged and reference.model_gap(model, X.astype(np.float64), y) < 1e-6


def test_a_jax_array_is_used_where_it_lies(placed):
    X, y = reference.blobs(70_000, 64, 2, spread=0.2)
    X = jnp.asarray(X, jnp.float16)
    assert js.fit(X, jnp.asarray(y)).converged
    assert placed[0][0].X.unsafe_buffer_pointer() == X.unsafe_buffer_pointer()


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_value_in_a_large_array_is_named(value):
    X, y = reference.blobs(70_000, 64, 2, spread=0.2)
    X, weights = X.astype(np.float16), np.arange(70_000) != 41_234
    X[41_234, 7] = value
    with pytest.raises(ValueError, match="at row 41234, column 7"):
        js.fit(X, y, sample_weight=weights)


def test_a_job_that_cannot_fit_is_refused_with_a_size_that_does(rows, compilations):
    with pytest.raises(ValueError, match=r"need [\d.]+ MB .* budget is 100 KB") as refusal:
        js.fit(*rows[:2], memory="100 kB")
    assert not compilations
    needed = str(refusal.value).split("need ")[1].split(" on")[0]
    assert gap(js.fit(*rows[:2], memory=needed), *rows) < 1e-6


def test_the_default_budget_heeds_the_limit_of_the_process():
    script = """if True:
        import resource, jax, psutil
        from jsoftmax._runtime.memory.free import free_memory
        devices = jax.devices("cpu")
        limit = psutil.Process().memory_info().vms + 10**9
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        print(free_memory(devices))
    """
    if sys.platform != "linux":
        pytest.skip("the limit is read on Linux only")
    assert 0 < int(subprocess.check_output([sys.executable, "-c", script])) < 10**9


@pytest.mark.parametrize(
    ("given_as", "size"), [("8GB", 8e9), (" 1.5 gib ", 1.5 * 2**30), ("2e6", 2e6), (1e9, 1e9)]
)
def test_sizes(given_as, size):
    assert sizes.as_bytes(given_as) == size


@pytest.mark.parametrize("memory", ["lots", "1.2.3 GB", "-1", 0, np.inf, True, [1]])
def test_a_bad_size_is_refused(memory):
    with pytest.raises((ValueError, TypeError), match="memory must be"):
        js.fit(np.eye(2), [0, 1], memory=memory)


@given(st.integers(1, 10**14))
def test_a_printed_size_is_never_too_small(size):
    assert size <= sizes.as_bytes(sizes.as_text(size)) <= 1.03 * size + 1


@pytest.mark.parametrize(
    ("shape", "lanes", "room"),
    [
        (Shape(1_280_000, 2048, 1000), 1, 1e9),
        (Shape(100_000, 512, 200), 1, 1e9),
        (Shape(60_000, 300, 10), 4, 4e6),
        (Shape(30_000, 200, 20, penalty=PENALTIES["l1"]), 1, 1e9),
    ],
)
def test_the_footprint_covers_what_the_compiler_allocates(shape, lanes, room):
    plan, (n, d, K) = footprint.best_plan(shape, lanes, room), shape[:3]

    def begin():
        flag, one = jnp.bool_(True), jnp.float32(1)
        terms = Terms(jnp.zeros(n, int), jnp.ones(n), None, flag, flag, one, jnp.ones(d))
        problem = prepare(plan, Dense(jnp.zeros((n, d), jnp.float16)), terms)
        first = loop.start(plan, problem, jnp.ones(lanes), jnp.zeros((lanes, K, d + 1)))
        limits = state.Limits(one, jnp.int32(1))
        return problem, limits, first, Built.blank(plan, problem), jnp.int32(1)

    program = jax.jit(loop.advance, static_argnums=0, donate_argnums=(3, 4))
    used = program.lower(plan, *jax.eval_shape(begin)).compile().memory_analysis()
    total = used.argument_size_in_bytes + used.temp_size_in_bytes - 2 * n * d
    assert total < 4 * footprint.footprint(shape, plan, lanes) < 4 * total


def test_sparse_rows_are_not_counted_as_dense():
    assert footprint.least_footprint(Shape(200_000, 5000, 2, stored=2**20), 1) < 200_000 * 100


def test_rows_past_two_to_the_31_elements_are_reached():
    n, d = 2**21 + 1000, 1024
    buffer = np.zeros(n * d + 64, np.uint8)  # untouched pages take no memory
    X = buffer[-buffer.ctypes.data % 64 :][: n * d].reshape(n, d)
    X[-1], X[-999] = 3, 4
    layout = make_plan(Shape(n, d, 2)).layout
    design = Design(Dense(jax.device_put(X)), jnp.zeros(d), jnp.ones(d + 1), layout)
    np.testing.assert_allclose(jax.jit(Design.square_rmatmul)(design, jnp.ones((1, n)))[0, :d], 25)
    np.testing.assert_array_equal(design.rows(jnp.array([n - 999, n - 1]))[:, -2], [4, 3])


@given(st.integers(1, 40), st.sampled_from([1, 3, 16, 40]))
def test_blocks_meet_every_row_once(seed, block):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(100, 1, (37, 3)).astype(np.float32), rng.dirichlet(np.ones(37))
    design = Design.plain(jnp.asarray(X))._replace(layout=Layout(block))
    mean, variance = jax.jit(Design.moments)(design, jnp.asarray(weights))
    np.testing.assert_allclose(mean, weights @ X, rtol=1e-6)
    np.testing.assert_allclose(variance, weights @ (X - weights @ X) ** 2, rtol=1e-4)


@pytest.mark.slow
def test_the_promise_holds_with_the_products_of_a_gpu(rows, monkeypatch):
    """A CPU ignores the request for three bfloat16 products, so they are written out here."""
    on_cpu, ran = jax.default_backend() == "cpu", set()

    def three_products(a, b):
        def halves(x):
            high = jax.lax.reduce_precision(x, 8, 7)
            return high, jax.lax.reduce_precision(x - high, 8, 7)

        (a1, a2), (b1, b2) = halves(a), halves(b)
        jax.debug.callback(partial(ran.add, a.dtype.name))  # at each run: later fits do not trace
        return a1 @ b1 + a1 @ b2 + a2 @ b1

    if on_cpu:
        small = jnp.arange(4.0).reshape(2, 2)
        np.testing.assert_allclose(dense.quick_matmul(small, small), [[2, 3], [6, 11]])
        monkeypatch.setattr(dense, "quick_matmul", three_products)
        monkeypatch.setattr(devices, "processor", lambda device: "tensor")
    # The last shift leaves float32 too few digits, so that fit is in float64 from the start.
    for shift, types in (0, {"float32"}), (30, {"float32"}), (300, {"float32"}), (1000, set()):
        ran.clear()
        X, y = rows[0] + shift, rows[1]
        model = js.fit(X, y, 1e-6)
        jax.effects_barrier()
        assert model.converged and reference.model_gap(model, X, y) < 1e-6
        if on_cpu:
            assert ran == types, shift
