"""The connection to a Dask cluster, and the checks that its workers can do our work."""

import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, Union

from .._errors import ComputationError, InputError
from .._software import versions

if TYPE_CHECKING:
    import distributed

Client: TypeAlias = Union["distributed.Client", str]
"""A Dask client, or the address of a scheduler."""

_PATIENCE = 30.0
"""The seconds for which a cluster may have no workers."""
_Result = TypeVar("_Result")


class Cluster:
    """Submits tasks to a Dask client's workers, and watches who they are."""

    def __init__(self, client: "distributed.Client") -> None:
        self._client: Any = client  # Its methods are typed for asynchronous use too.
        self.executor = client.get_executor(pure=False)
        self._checked: set[str] = set()
        self._staffed_at = time.monotonic()
        self._has_warned = False

    def submit(self, function: Callable[..., _Result], *arguments: object) -> Future[_Result]:
        return self.executor.submit(function, *arguments)

    def threads(self) -> int:
        """Count the workers' threads. Raises if a worker has other software, or none comes."""
        threads = self._client.nthreads()
        if new := sorted(threads.keys() - self._checked):
            self._check_software(new)
        if threads:
            self._staffed_at = time.monotonic()
        elif time.monotonic() > self._staffed_at + _PATIENCE:
            self._report_no_workers()
        return sum(threads.values())

    def _check_software(self, workers: list[str]) -> None:
        ours = versions()
        cure = "Install the same versions on every machine, and restart Dask."
        answers = self._client.run(versions, workers=workers, on_error="return")
        for worker, theirs in answers.items():
            if isinstance(theirs, OSError):
                continue  # It has left the cluster.
            if not isinstance(theirs, dict):
                problem = f"lacks diffclear, or has another version ({theirs!s:.100})"
                raise InputError(f"the Dask worker at {worker} {problem}. {cure}", "client")
            for name, version in ours.items():
                if theirs.get(name) != version:
                    problem = f"has {name} {theirs.get(name)}, and this machine has {version}"
                    raise InputError(f"the Dask worker at {worker} {problem}. {cure}", "client")
            self._checked.add(worker)

    def _report_no_workers(self) -> None:
        """Raise, or only warn if the cluster has asked for workers, which may queue for hours."""
        address = self._client.scheduler.address
        problem = f"the Dask cluster at {address} has had no workers for {_PATIENCE:g} s."
        if not getattr(self._client.cluster, "plan", None):
            raise ComputationError(f"{problem} Start some, with: dask worker {address}")
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(f"{problem} Waiting for those that it has asked for.", stacklevel=2)


@contextmanager
def connected(client: object) -> Iterator[Cluster]:
    """Open the cluster of a `Client`, and wait until it has a worker."""
    try:
        import distributed
    except ImportError:
        raise InputError('needs Dask. Run: pip install "diffclear[dask]"', "client") from None
    if not isinstance(client, str | distributed.Client):
        raise InputError(f"expected a Dask client or an address, not {type(client)}.", "client")
    connection = client
    if isinstance(connection, str):
        try:
            connection = distributed.Client(connection, timeout=10, set_as_default=False)
        except (OSError, ValueError):
            problem = f"no Dask scheduler answers at {client}. Check the address, and that it runs."
            raise InputError(problem, "client") from None
    elif connection.status == "closed":
        raise InputError("is closed. Connect a new Dask client.", "client")
    cluster = Cluster(connection)
    try:
        demand = cluster.submit(int)  # An adaptive cluster starts workers only for a task.
        while not cluster.threads():
            time.sleep(0.2)
        demand.cancel()
        yield cluster
    except (distributed.KilledWorker, CancelledError, OSError) as error:
        raise ComputationError(
            f"the cluster failed ({error!s:.200}). Check its workers' logs and memory."
        ) from None
    finally:
        cluster.executor.shutdown(wait=False)
        if connection is not client:
            connection.close()


def check_cluster(client: object) -> None:
    """Raise now what would stop a cluster from being used later. `client` may be None."""
    if client is not None:
        with connected(client):
            pass
