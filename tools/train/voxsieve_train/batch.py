"""Long work over many items: in parallel, in order, with a progress bar and bounded memory."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

from joblib import Parallel, delayed, effective_n_jobs
from tqdm import tqdm

from voxsieve.commands.console import note, printable
from voxsieve.errors import AudioError

Item = TypeVar("Item")
Output = TypeVar("Output")

_AHEAD = 16  # Items a job may finish before their results are used.


def progress(items: Iterable[Item], label: str, total: int | None = None) -> Iterable[Item]:
    """`items`, with a bar on a terminal and a line now and then in a log."""
    interval_s = 0.1 if sys.stderr.isatty() else 30
    return tqdm(items, desc=label, total=total, mininterval=interval_s, delay=0.3, leave=False)


def in_parallel(
    work: Callable[[Item], Output], items: Sequence[Item], label: str, jobs: int = -1
) -> Iterable[Output]:
    """`work` on each item. Threads suffice: decoding, transforms and kernels release the interpreter."""

    def outputs() -> Iterator[Output]:
        waiting = iter(items)
        with Parallel(jobs, prefer="threads", return_as="generator") as parallel:
            while group := list(islice(waiting, _AHEAD * effective_n_jobs(jobs))):
                yield from parallel(delayed(work)(item) for item in group)

    return progress(outputs(), label, len(items))


def skipping_bad(
    work: Callable[[Item], Output], items: Sequence[Item], label: str, jobs: int = -1
) -> Iterator[tuple[Item, Output]]:
    """As `in_parallel`, with each item. A bad recording is named and skipped, and totals end the run."""

    def attempt(item: Item) -> Output | AudioError:
        try:
            return work(item)
        except AudioError as error:
            return error

    skipped = 0
    for output, item in zip(in_parallel(attempt, items, label, jobs), items, strict=True):
        if isinstance(output, AudioError):
            skipped += 1
            tqdm.write(printable(f"skipped: {output}"), file=sys.stderr)
        else:
            yield item, output
    note(f"{label}: {len(items) - skipped} done, {skipped} skipped")
