"""Several devices and processes: virtual CPU devices, and real processes on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
import reference

import jsoftmax as js

SCRIPT = Path(__file__).with_name("on_a_mesh.py")


@contextmanager
def running(commands, devices, folder):
    environment = os.environ | {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": str(devices),
        "PYTHONPATH": os.pathsep.join(map(str, SCRIPT.parents[1:3])),  # for `reference` too
    }
    options = {"env": environment, "cwd": folder, "stdout": -1, "stderr": -1, "text": True}
    with ExitStack() as stack:
        processes = []
        for command in commands:
            process = subprocess.Popen([sys.executable, *map(str, command)], **options)
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        yield processes


def finish(commands, devices, folder, status=0):
    with running(commands, devices, folder) as processes:
        outputs = [process.communicate(timeout=240) for process in processes]
    assert [process.returncode for process in processes] == [status] * len(commands), outputs
    return outputs


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def on_two_hosts(*commands):
    job = "--coordinator", f"127.0.0.1:{free_port()}", "--processes", 2, "--process-id"
    return [["-m", "jsoftmax", *command, *job, i] for i, command in enumerate(commands)]


@pytest.mark.parametrize("check", ["four_devices", "only_sums_are_exchanged"])
def test_four_devices(check, tmp_path):
    finish([[SCRIPT, check]], 4, tmp_path)


@pytest.mark.slow
def test_two_processes_resume_after_one_is_killed(tmp_path):
    def commands(*victim):
        port = free_port()
        return [[SCRIPT, "two_processes", port, i, tmp_path, *victim] for i in range(2)]

    with running(commands(0), 2, tmp_path) as processes:
        assert processes[0].wait(240) == -signal.SIGKILL, processes[0].stderr.read()
    finish(commands(), 2, tmp_path)


def test_the_command_line_on_two_hosts_with_a_table_each(tmp_path):
    X, y = reference.blobs(400, 3, 3)
    table = pd.DataFrame(X, columns=["a", "b", "c"]).assign(label=y).sort_values("label")
    table["colour"] = ["red"] * 50 + ["green"] * 200 + ["blue"] * 150
    for name, part in ("all", table), ("0", table[:120]), ("1", table[120:]):
        part.to_csv(tmp_path / f"{name}.csv", index=False)
    options = "--categorical", "colour", "--lam", 0.01, "--json", "-o", "model"
    (first, _), (second, _) = finish(
        on_two_hosts(*(["train", f"{i}.csv", *options] for i in range(2))), 1, tmp_path
    )
    whole, model = (
        js.load_dataset(tmp_path / "all.csv", categorical="colour"),
        js.load(tmp_path / "model"),
    )
    summary = json.loads(first)
    assert not second
    assert (summary["n_rows"], replace(model.schema, means=whole.schema.means)) == (
        400,
        whole.schema,
    )
    assert model.schema.means == pytest.approx(whole.schema.means)
    assert summary["train_accuracy"] == pytest.approx(model.score(whole.X, whole.y))
    assert reference.model_gap(model, whole.X, whole.y) < 1e-6


def test_the_command_line_on_two_hosts_that_share_a_file(tmp_path):
    X, y = reference.blobs(401, 5, 3)
    np.savez(tmp_path / "data.npz", X=X, y=y)
    command = (
        "sweep",
        "data.npz",
        "--split-rows",
        "--lams",
        0.01,
        "--cv",
        2,
        "--json",
        "-o",
        "model",
    )
    (first, _), _ = finish(on_two_hosts(command, command), 1, tmp_path)
    assert json.loads(first)["n_rows"] == 401
    assert reference.model_gap(js.load(tmp_path / "model"), X, y) < 1e-6


def test_two_hosts_count_shared_validation_rows_once(tmp_path):
    X, y = reference.blobs(200, 5, 3, spread=0.5)
    np.savez(tmp_path / "data.npz", X=X[:150], y=y[:150])
    np.savez(tmp_path / "other.npz", X=X[150:], y=y[150:])
    command = ["sweep", "data.npz", "--split-rows", "--validation", "other.npz", "--lams=0.1"]
    command += ["--test", "other.npz", "--json"]
    (first, _), _ = finish(on_two_hosts(command, command), 1, tmp_path)
    alone = js.sweep(X[:150], y[:150], [0.1], validation=(X[150:], y[150:]))
    facts = json.loads(first)
    assert facts["results"][0]["score"] == pytest.approx(alone.scores[0], rel=1e-3)
    assert facts["results"][0]["standard_error"] == pytest.approx(alone.score_errors[0], rel=1e-3)
    assert facts["test_accuracy"] == alone.best.score(X[150:], y[150:])


def test_a_missing_file_stops_every_host(tmp_path):
    np.savez(tmp_path / "data.npz", X=np.eye(2), y=[0, 1])
    commands = on_two_hosts(["train", "data.npz"], ["train", "gone.npz"])
    for _, errors in finish(commands, 1, tmp_path, status=1):
        assert "gone.npz" in errors.splitlines()[-1]


def test_no_host_writes_over_the_input_of_another(tmp_path):
    for name in "ab":
        np.savez(tmp_path / name, X=np.eye(2), y=[0, 1])
    commands = on_two_hosts(["train", "a.npz", "-o", "b.npz"], ["train", "b.npz"])
    for _, errors in finish(commands, 1, tmp_path, status=1):
        assert "b.npz is already an input" in errors.splitlines()[-1]


def test_a_taken_port_is_an_error_of_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        job = "--coordinator", address, "--processes", 2, "--process-id", 0
        ((_, errors),) = finish([["-m", "jsoftmax", "train", *job]], 1, tmp_path, status=1)
    (line,) = errors.splitlines()
    assert line.startswith(f"error: cannot listen on --coordinator {address}: Address already")


def test_sigterm_ends_a_host(tmp_path):
    # The signal is sent once the job is joined, so nothing depends on timing.
    script = """if True:
        import signal, jsoftmax as js, jsoftmax.cli
        js.load_dataset = lambda *args, **options: signal.raise_signal(signal.SIGTERM)
        jsoftmax.cli.main()
    """
    job = "--coordinator", f"127.0.0.1:{free_port()}", "--processes", 1, "--process-id", 0
    finish([["-c", script, "train", *job]], 1, tmp_path, status=-signal.SIGTERM)


def test_a_mesh_of_one_device_is_a_plain_fit():
    X, y = reference.blobs()
    mesh = jax.sharding.Mesh(jax.devices()[:1], ("x",))
    np.testing.assert_array_equal(js.fit(X, y, mesh=mesh).coef, js.fit(X, y).coef)
    with pytest.raises(TypeError, match="mesh must be"):
        js.fit(X, y, mesh=jax.devices())
