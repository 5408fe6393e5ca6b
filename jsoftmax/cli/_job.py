"""One training command on several devices or hosts."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

import jsoftmax as js


@contextmanager
def joined(options: dict[str, Any]) -> Iterator[js.io.ProcessGroup]:
    """Remove the options that describe the job, and join it."""
    names = "coordinator", "processes", "process_id"
    place = address, count, number = [options.pop(name) for name in names]
    if 0 < place.count(None) < 3 or (options["split_rows"] and address is None):
        raise click.UsageError("several hosts need --coordinator, --processes and --process-id")
    host, _, port = (address or "").rpartition(":")
    if address is not None and not (
        number < count and host and port.isdecimal() and 0 < int(port) < 2**16
    ):
        raise click.UsageError(
            "give --coordinator as HOST:PORT, and --process-id below --processes"
        )
    if not options.pop("all_devices") and address is None:
        yield js.io.ProcessGroup()
        return

    import jax

    if address is None:
        yield js.io.ProcessGroup(jax.sharding.Mesh(jax.devices(), ("rows",)))
        return
    if number == 0:
        _check_free(host, int(port))
    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
    jax.distributed.initialize(
        address,
        count,
        number,
        cluster_detection_method="deactivate",
        coordinator_bind_address=address,  # by default it would listen on every interface
    )
    results = os.dup(1)
    os.dup2(2, 1)  # Gloo reports its connections on standard output
    try:
        yield js.io.ProcessGroup(jax.sharding.Mesh(jax.devices(), ("rows",)))
        jax.distributed.shutdown()
    except ValueError, TypeError, OSError:  # all processes raise these, so all leave in order
        jax.distributed.shutdown()
        raise
    finally:
        os.dup2(results, 1)
        os.close(results)


def _check_free(host: str, port: int) -> None:
    """JAX crashes on an address that it cannot listen on, and shares one that another job has."""
    try:
        family, *_, address = min(socket.getaddrinfo(host.strip("[]"), port))
        socket.create_server(address, family=family).close()
    except OSError as error:
        raise OSError(f"cannot listen on --coordinator {host}:{port}: {error.strerror}") from None
