"""Process-wide settings: the thread count and the progress display."""

import operator
import os
import sys
from collections.abc import Callable
from typing import Any, Literal, Self

import threadpoolctl

from clustrs._clustrs import __version__, runtime

type ProgressSetting = bool | Literal["auto"] | Callable[[str, float], object]

_SECONDS_BEFORE_BAR = 2.0
_progress: ProgressSetting = "auto"


class options:
    """Set the thread count or the progress display, for good or for a ``with`` block.

    The settings hold for the whole process. One that is not given stays as it is.

    Parameters
    ----------
    threads : int or "auto"
        The threads that each call may use. ``"auto"``, the default at start-up, is every CPU that
        the process may use. A worker process of joblib or Dask starts with the share that it was
        given. Results are the same for any number.
    progress : bool, "auto" or callable
        ``"auto"``, the default at start-up, shows a bar on a terminal or in a notebook once a call
        passes two seconds. ``True`` shows it anywhere and ``False`` nowhere. A callable gets the
        stage's name and the fraction done, about 40 times a second; if it raises, the call stops.

    Examples
    --------
    >>> import clustrs
    >>> with clustrs.options(threads=1, progress=False):
    ...     pass
    """

    def __init__(
        self,
        *,
        threads: int | Literal["auto"] | None = None,
        progress: ProgressSetting | None = None,
    ) -> None:
        global _progress
        if not (progress in (None, True, False, "auto") or callable(progress)):
            raise ValueError(f"progress must be True, False, 'auto' or a callable: {progress!r}")
        self._undo: list[Callable[[], object]] = []
        if threads is not None:
            previous = runtime.set_threads(_thread_count(threads))
            self._undo.append(lambda: runtime.set_threads(previous))
        if progress is not None:
            shown, _progress = _progress, progress
            self._undo.append(lambda: options(progress=shown))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for undo in self._undo:
            undo()

    def __repr__(self) -> str:
        return f"options(threads={runtime.threads()}, progress={_progress!r})"


def _thread_count(threads: int | Literal["auto"]) -> int | None:
    if threads == "auto":
        return None
    if isinstance(threads, str) or not 1 <= operator.index(threads) < 2**16:
        raise ValueError(f"threads must be from 1 to 65535, or 'auto': {threads!r}")
    return threads


def _is_on_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except AttributeError, ValueError:  # It is None, a logger's stand-in, or closed.
        return False


class _Display:
    """Shows one call's progress. The extension updates it while it waits."""

    def __init__(self, setting: ProgressSetting) -> None:
        if setting == "auto":
            setting = "ipykernel" in sys.modules or _is_on_terminal()
        self._setting = setting
        self._bar: Any = None

    def update(self, stage: str, fraction: float, seconds: float) -> None:
        if callable(self._setting):
            self._setting(stage, fraction)
        elif self._setting and seconds >= _SECONDS_BEFORE_BAR:
            if self._bar is None:
                from tqdm.auto import tqdm

                layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}"
                self._bar = tqdm(desc=stage, total=1.0, leave=False, miniters=0, bar_format=layout)
            self._bar.set_description_str(stage, refresh=False)
            self._bar.n = fraction
            self._bar.update(0)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def open_display() -> _Display:
    return _Display(_progress)


class _ThreadController(threadpoolctl.LibController):  # type: ignore[misc]
    user_api = internal_api = "clustrs"
    filename_prefixes = ("_clustrs",)

    def get_num_threads(self) -> int:
        return runtime.threads()

    def set_num_threads(self, num_threads: int) -> None:
        # This also restores a limit, which must not turn "auto" into a fixed count.
        if num_threads != runtime.threads():
            runtime.set_threads(None)
        if num_threads != runtime.threads():
            runtime.set_threads(num_threads)

    def get_version(self) -> str:
        return __version__


def _keep_to_a_workers_share() -> None:
    """joblib and Dask share out the CPUs among their worker processes through this variable."""
    multiprocessing, share = sys.modules.get("multiprocessing"), os.getenv("OMP_NUM_THREADS", "")
    # A spawned worker imports the main script before it has a parent_process(), but has its name.
    is_worker = multiprocessing and multiprocessing.current_process().name != "MainProcess"
    if share.isdecimal() and is_worker:
        runtime.set_threads(min(int(share), runtime.threads()))


threadpoolctl.register(_ThreadController)
_keep_to_a_workers_share()
