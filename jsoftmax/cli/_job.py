"""One training command on several devices or hosts."""

from __future__ import annotations

import json
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

import jsoftmax as js

if TYPE_CHECKING:
    from jsoftmax._validation.process_group import ProcessGroup


@contextmanager
def joined(options: dict[str, Any]) -> Iterator[ProcessGroup]:
    """Remove the options that describe the job, and join it."""
    from jsoftmax._validation.process_group import ProcessGroup

    place = address, count, number = [
        options.pop(name) for name in ("coordinator", "processes", "process_id")
    ]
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
        yield ProcessGroup()
        return

    import jax

    if address is None:
        yield ProcessGroup(jax.sharding.Mesh(jax.devices(), ("rows",)))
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
        yield ProcessGroup(jax.sharding.Mesh(jax.devices(), ("rows",)))
        jax.distributed.shutdown()
    except (ValueError, TypeError, OSError):  # all processes raise these, so all leave in order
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


def load_alike(hosts: ProcessGroup, source: Any, reading: dict[str, Any]) -> js.Dataset:
    """Each process's own file, with the categories and the width that all files together have."""
    from jsoftmax.io._labels import warn_of_near_twins

    with hosts.together():
        data = js.load_dataset(source, **reading)
    texts = hosts.gather(json.dumps(data.schema.to_dict()))
    first, *_ = schemas = [js.Schema.from_dict(json.loads(str(text))) for text in texts]
    categories = {
        name: tuple(sorted({value for s in schemas for value in s.categories.get(name, ())}))
        for name in first.categories
    }
    schema = replace(first, categories=categories)
    width = len(schema.feature_names or ()) or max(each.n_features for each in schemas)
    integers = all(each.integer_labels for each in schemas)
    schema = replace(schema, n_features=width, integer_labels=integers)
    with hosts.together():
        if schema != data.schema:
            reading = reading | {"categorical": (), "schema": schema}
            data = js.load_dataset(source, **reading)
    if (labels := hosts.union(data.y)).dtype.kind == "U":
        warn_of_near_twins("the labels of all processes", labels.tolist())
    return data


def own_share(values: Any) -> Any:
    """This process's run of rows, out of rows that all processes see."""
    import jax

    if values is None:
        return None
    n, number, count = values.shape[0], jax.process_index(), jax.process_count()
    return values[n * number // count : n * (number + 1) // count]
