"""Run compilation jobs in parallel processes. Numba compiles on only one thread of each."""

import multiprocessing
import os
import shutil
import signal
import tempfile
from collections.abc import Collection, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from gaintree._jit import portable
from gaintree._util.threads import get_thread_count
from gaintree.errors import SettingError
from gaintree.precompile.jobs import GROUPS, JOBS


def compile_for_host(groups: Collection[str]) -> None:
    """Fill the writable cache with code for this processor, or for the one in `NUMBA_CPU_NAME`."""
    # A named processor keeps the workers from loading the portable code instead.
    name = os.environ.get("NUMBA_CPU_NAME", portable.get_host_processor().name)
    _run_jobs(groups, {"NUMBA_CPU_NAME": name})


def compile_portable(groups: Collection[str], output_directory: Path) -> None:
    """Make `output_directory` hold exactly the portable code of these groups of jobs."""
    processor = portable.get_portable_processor()
    with tempfile.TemporaryDirectory() as cache_directory:
        environment = {
            "NUMBA_CACHE_DIR": cache_directory,
            "NUMBA_CPU_NAME": processor.name,
            "NUMBA_CPU_FEATURES": processor.features,
        }
        paths = {path.name: path for path in _run_jobs(groups, environment)}
        output_directory.mkdir(parents=True, exist_ok=True)
        for path in output_directory.glob("*.nbc"):
            if path.name not in paths:
                path.unlink()
        for name, path in paths.items():
            if path.parent.resolve() != output_directory.resolve():
                shutil.copyfile(path, output_directory / name)


def _run_jobs(groups: Collection[str], environment: Mapping[str, str]) -> set[Path]:
    """Run the jobs of these groups on every core, and return the cache files that they used."""
    if unknown := sorted(set(groups) - set(GROUPS)):
        raise SettingError(f"There is no job {unknown[0]!r}. Choose from: {', '.join(GROUPS)}.")
    indices = [index for index, job in enumerate(JOBS) if job.group in groups]
    pool = ProcessPoolExecutor(
        min(get_thread_count(-1), len(indices)),
        multiprocessing.get_context("spawn"),  # Numba reads its settings when it is imported
        initializer=_start_worker,
        initargs=(environment,),
    )
    try:
        return set().union(*pool.map(_run_job, indices))
    finally:
        pool.terminate_workers()


def _start_worker(environment: Mapping[str, str]) -> None:
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, the parent terminates its workers
    from gaintree._jit.interrupts import suppress_notice

    suppress_notice()


def _run_job(index: int) -> set[Path]:
    from gaintree._jit.cache import used_files

    JOBS[index].run()
    return {path for path in used_files if isinstance(path, Path)}
