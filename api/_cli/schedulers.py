"""The command line's connection to a Dask scheduler."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from taskgrove._core import STDIN, InputError
from taskgrove.datasets._dask import dask_module

_PATIENCE = 10  # seconds, for the scheduler and then for a worker


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """Dask's work goes to this scheduler, or with none, to threads. Yields the client, or None."""
    if address is None:
        yield None
        return
    distributed = dask_module("distributed")
    try:
        # Given no address, a client starts a cluster. Given a malformed one, it stays half open.
        distributed.comm.get_address_host_port(address)
        client = distributed.Client(address, timeout=_PATIENCE)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address!r}: {str(error).rstrip('.')}. Give the "
            "address that it printed when it started, such as tcp://127.0.0.1:8786."
        ) from None
    with client:
        _check_cluster(client, address)
        try:
            yield client
        except distributed.KilledWorker:
            raise InputError(
                "Several workers died on the same piece of work, most often for lack of memory. "
                "Give each more memory or fewer threads, or write smaller row groups."
            ) from None


def _check_cluster(client: Any, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=_PATIENCE)
    except TimeoutError:
        raise InputError(f"The scheduler at {address} has no workers. Start one.") from None
    ours = version("taskgrove")
    try:
        theirs = {client.run_on_scheduler(version, "taskgrove")}
        theirs.update(client.run(version, "taskgrove").values())
    except PackageNotFoundError:
        theirs = set()
    if theirs != {ours}:
        raise InputError(f"Install taskgrove {ours} on the scheduler at {address} and its workers.")


def check_needs_scheduler(table: Path, address: str | None) -> None:
    if address is not None and (table.is_file() or table == STDIN):
        raise InputError(
            f"--scheduler goes with a folder of Parquet files, and {table} is one file, which is "
            "read into memory. Leave the option out, or name its folder."
        )


@contextmanager
def joblib_on(address: str | None) -> Iterator[None]:
    with connected(address) as client:
        if client is None:
            yield
            return
        import joblib

        with joblib.parallel_config(backend="dask"):
            yield
