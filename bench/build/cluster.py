"""Running steps on a Dask cluster. No shared disk is assumed: inputs and results travel as bytes.

Each Dask worker hands its steps to the same worker process that a local run uses.
"""

import io
import tempfile
import zipfile
from collections.abc import Mapping
from concurrent.futures import CancelledError
from dataclasses import replace
from functools import cache
from pathlib import Path

from bench.build.step import Step
from bench.build.worker_link import Progress, Worker
from bench.build.workers import Stopped, Workers, default_count
from bench.cache.store import Cache, Entry
from bench.errors import CaseError, UserError

# A queue that starts its jobs late, as Slurm does, still finds work waiting for it.
_STEPS_IN_FLIGHT = 64


class Cluster(Workers):
    def __init__(self, address: str, count: int, started: Worker | None) -> None:
        try:
            from distributed import Client
        except ImportError as error:
            raise UserError("--cluster needs Dask: install the `cluster` extra.") from error
        try:
            self._client = Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UserError(f"no Dask scheduler answers at {address}: {error}") from error
        super().__init__(count, started)
        self.count = max(_STEPS_IN_FLIGHT, sum(self._client.nthreads().values()))

    def run(self, step: Step, out: Path, scratch: Path, progress: Progress) -> None:
        if not step.kind.travels:
            return super().run(step, out, scratch, progress)
        # Workers keep what they are sent, so the inputs go only if the first try lacks them.
        result = self._submit(step, {})
        if result is None:
            result = self._submit(step, {e.digest: _pack(e.folder) for e in step.inputs.values()})
        assert result is not None
        return _unpack(result, out)

    def _submit(self, step: Step, packed: Mapping[str, bytes]) -> bytes | None:
        from distributed import KilledWorker

        try:
            future = self._client.submit(_run_there, step, step.environment(), packed, pure=False)
            result: bytes | None = future.result()
        except KilledWorker as error:
            raise CaseError("every cluster worker that took it died") from error
        except CancelledError as error:
            if self._client.status in ("closing", "closed"):
                raise Stopped from error
            raise CaseError("the cluster's scheduler went away") from error
        return result

    def close(self) -> None:
        super().close()
        self._client.close()


@cache
def _workers_there() -> Workers:
    return Workers(default_count())


def _run_there(
    step: Step, expected: Mapping[str, str], packed: Mapping[str, bytes]
) -> bytes | None:
    """The step's result, or None if this worker lacks an input."""
    found = step.environment()
    for name, version in expected.items():
        # The build tag may differ, as in 2.13.0+cpu on a laptop and +cu130 on the cluster.
        if found.get(name, "none").partition("+")[0] != version.partition("+")[0]:
            raise CaseError(f"the cluster has {name} {found.get(name)}; this machine has {version}")

    def receive(entry: Entry) -> Entry:
        def unpack(out: Path, _: Path) -> None:
            _unpack(packed[entry.digest], out)

        return Cache().get("received", entry.digest[:32], step.title, unpack)[0]

    try:
        inputs = {name: receive(entry) for name, entry in step.inputs.items()}
    except KeyError:
        return None
    with tempfile.TemporaryDirectory() as out, tempfile.TemporaryDirectory() as scratch:
        _workers_there().run(replace(step, inputs=inputs), Path(out), Path(scratch), lambda _: None)
        return _pack(Path(out))


def _pack(folder: Path) -> bytes:
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", strict_timestamps=False) as archive:
        for path in folder.rglob("*"):
            archive.write(path, path.relative_to(folder))
    return stream.getvalue()


def _unpack(packed: bytes, folder: Path) -> None:
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        archive.extractall(folder)
