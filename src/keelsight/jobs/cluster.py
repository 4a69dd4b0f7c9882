"""Running an archive's parts on a Ray cluster that the user has started."""

import json
import logging
import os
import re
import signal
import socket
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from importlib.metadata import version
from pathlib import Path
from typing import Any

from keelsight.core.errors import InputError, KeelsightError, UsageError
from keelsight.core.parallel import limit_cores
from keelsight.jobs.archive import Job, run_part
from keelsight.jobs.parts import Part, PartFolder
from keelsight.runtime.detector import Detector

# Ray reads these as it is imported.
RAY_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # On Linux too. Or Ray finds this machine's address by opening a socket to a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_ENABLE_AUTO_CONNECT": "0",  # or a call without a connection starts a cluster of its own
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or `uv run` uploads the working folder
}
RETRIES = 5  # Ray's default has no end, even for a file that kills every worker
_ADDRESS = re.compile(r"(?:\[([0-9a-fA-F:]+)\]|([\w.-]+)):([0-9]{4,5})", re.ASCII)

_detectors: dict[str, Detector] = {}  # a worker compiles the model once


class Cluster:
    """A ``Runner`` for ``run_archive``. It joins a cluster, and never starts one."""

    def __init__(self, address: str) -> None:
        match = _ADDRESS.fullmatch(address)
        if not match or not 1024 <= int(match[3]) <= 65535:
            raise UsageError(f"--cluster takes the HOST:PORT of a Ray head, not {address!r}")
        self._address, self._head = address, (match[1] or match[2], int(match[3]))

    def __call__(
        self, job: Job, parts: Sequence[Part], folder: PartFolder, drafts: Path
    ) -> Iterator[list[str]]:
        waiting = {part.name: part for part in parts}
        relative = not all(Path(file).is_absolute() for part in parts for file in part.files)
        with self._joined() as ray, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")  # max_retries
            if job.on_gpu and not ray.cluster_resources().get("GPU"):
                raise UsageError(f"{self._address}: this cluster has no GPU for --engine cuda")
            items = [{"item": json.dumps(vars(part))} for part in parts]
            outcomes = ray.data.from_items(items, override_num_blocks=len(items)).map(
                _work,
                fn_args=(job, job.digest(), folder, drafts, Path.cwd() if relative else drafts),
                num_cpus=1,
                num_gpus=int(job.on_gpu),
                max_retries=RETRIES,
            )
            for batch in outcomes.iter_batches(batch_size=None, prefetch_batches=0):
                for name, errors, fatal in map(json.loads, batch["item"]):
                    if fatal:
                        raise KeelsightError(fatal)
                    del waiting[name]
                    yield errors
        for first, *rest in (part.files for part in waiting.values()):
            others = f" and the {len(rest)} after it" if rest else ""
            yield [f"{first}{others}: no worker could finish this; a rerun tries again"]

    @contextmanager
    def _joined(self) -> Iterator[Any]:
        try:
            socket.create_connection(self._head, timeout=5).close()  # Ray would try for minutes
        except (OSError, UnicodeError) as error:
            raise InputError(f"{self._address}: no cluster answers there ({error})") from None
        os.environ.update(RAY_SETTINGS)
        import ray.data

        try:
            ray.init(self._address, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, RuntimeError) as error:
            cause = " ".join(str(error.__cause__ or error).split())
            raise InputError(
                f"{self._address}: cannot join; this needs one of the cluster's machines, "
                f"its release of Ray and its token ({cause})"
            ) from None
        try:
            signal.signal(signal.SIGTERM, signal.default_int_handler)  # Ray's own exits with 15
            logging.getLogger("ray.data").setLevel(logging.ERROR)
            context = ray.data.DataContext.get_current()
            context.enable_progress_bars = context.print_on_execution_start = False
            context.max_errored_blocks = -1
            with redirect_stdout(sys.stderr):  # where Ray tells of a dead worker
                yield ray
        finally:
            ray.shutdown()


def _work(
    row: dict[str, str], job: Job, key: str, folder: PartFolder, drafts: Path, start: Path
) -> dict[str, str]:
    """On a worker: the part's name, its bad inputs, and why no other part could succeed, if so."""
    part, errors, fatal = Part(**json.loads(row["item"])), [], ""
    try:
        if (own := version("keelsight")) != job.release:
            raise UsageError(f"has keelsight {own}, not {job.release}")
        for path in (drafts, start):
            if not path.is_dir():
                raise UsageError(f"cannot see {path}; every machine needs it under that path")
        os.chdir(start)
        if not job.on_gpu:
            limit_cores(1)
        if key not in _detectors:
            _detectors[key] = job.detector()
        errors = run_part(job, _detectors[key], part, folder, drafts)
    except (KeelsightError, OSError) as error:
        fatal = f"worker {socket.gethostname()}: {error}"
    return {"item": json.dumps([part.name, errors, fatal])}
