"""What every long call owes its host: signals, forks, threads and memory."""

import os
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from datasets import make
from numpy.testing import assert_array_equal

import clustrs
from clustrs._clustrs import runtime

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's process interfaces")

CALLS = {
    "pdist": lambda X: clustrs.pdist(X, "canberra"),
    "stored": lambda X: clustrs.linkage(X, "flexible"),
    "screen": lambda X: clustrs.linkage(X, "ward"),
    "kd-tree": lambda X: clustrs.linkage(X[:, :2], "complete"),
    "kmeans": lambda X: clustrs.kmeans(X, 20, n_init=2).centers,
    "silhouette": lambda X: clustrs.silhouette(X, X[:, 0] > 0).widths,
}
# Each would take many minutes, so a test that ends has interrupted it.
ENDLESS = {
    "pdist": ((4000, 1500), lambda X: clustrs.pdist(X, "kendall")),
    "screen": ((600_000, 40), lambda X: clustrs.linkage(X, "ward")),
    "tiles": ((400_000, 20), lambda X: clustrs.linkage(X, "single", "canberra")),
    "passes": ((200_000, 20), lambda X: clustrs.linkage(X, "average", "minkowski", p=1.5)),
    "kmeans": ((50_000, 20), lambda X: clustrs.kmeans(X, 500, n_init=5000)),
    "silhouette": ((600_000, 20), lambda X: clustrs.silhouette(X, X[:, 0] > 0)),
    "bootstrap": ((300, 200), lambda X: clustrs.bootstrap(X, n_boot=300_000)),
}


def run_alone(code):
    """Runs `code` in a fresh interpreter, and returns what it printed."""
    code = "import numpy as np, clustrs\n" + textwrap.dedent(code)
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_import_loads_nothing_heavy():
    heavy = "{'scipy', 'pandas', 'matplotlib', 'sklearn', 'dask', 'narwhals', 'tqdm'}"
    assert run_alone(f"import sys; print(sorted({heavy} & set(sys.modules)))") == ["[]"]


@pytest.mark.parametrize("name", CALLS)
def test_threads_and_concurrent_calls_change_no_bit(name):
    X = make("mixture", 2600, 24)
    with clustrs.options(threads=1):
        expected = CALLS[name](X)
    with clustrs.options(threads=7), ThreadPoolExecutor(3) as pool:
        for result in pool.map(CALLS[name], [X] * 3):
            assert_array_equal(result, expected)


@linux_only
@pytest.mark.parametrize("name", ENDLESS)
def test_a_signal_stops_the_call(name):
    shape, call = ENDLESS[name]

    def interrupt(stage, fraction):
        if stage:
            os.kill(os.getpid(), signal.SIGUSR1)

    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with clustrs.options(progress=interrupt), pytest.raises(KeyboardInterrupt):
            call(make("noise", *shape))
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert clustrs.pdist(np.eye(400)).max() == np.sqrt(2)


@linux_only
def test_a_forked_child_can_call_again():
    printed = run_alone("""
        import os
        X = np.random.default_rng(0).normal(size=(3000, 20))
        calls = lambda X: [clustrs.linkage(X, "complete"), clustrs.kmeans(X, 5).labels]
        expected = calls(X) + calls(X[:50])
        if os.fork() == 0:
            os._exit(int(not all(map(np.array_equal, calls(X) + calls(X[:50]), expected))))
        print(os.wait()[1])
    """)
    assert printed == ["0"]


@linux_only
def test_small_calls_start_no_threads():
    printed = run_alone("""
        import os
        before = len(os.listdir("/proc/self/task"))
        X = np.random.default_rng(0).normal(size=(100, 5))
        clustrs.fcluster(clustrs.linkage(X, "ward"), 3), clustrs.cdist(X, X)
        print(len(os.listdir("/proc/self/task")) - before)
    """)
    assert printed == ["0"]


@linux_only
def test_under_a_memory_limit():
    printed = run_alone("""
        import resource
        clustrs.options(threads=2)
        resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
        for method in ["single", "average", "ward", "centroid"]:
            print(clustrs.linkage(np.zeros((70_000, 1)), method)[-1, 2:])
        for call in [clustrs.pdist, lambda X: clustrs.linkage(X, "flexible")]:
            try:
                call(np.arange(70_000.0)[:, None])
            except MemoryError as error:
                print(error)
    """)
    assert printed[:4] == ["[    0. 70000.]"] * 4
    assert [line[:35] for line in printed[4:]] == ["the distance matrix needs 18.3 GiB,"] * 2


def test_a_job_beyond_the_machine_says_what_would_fit():
    with pytest.raises(MemoryError, match=r"needs 14901.2 GiB.* about \d+ rows would fit"):
        clustrs.pdist(np.zeros((2_000_000, 1)))


@linux_only
def test_the_default_pool_follows_affinity():
    code = """
        import os
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(clustrs.options())
    """
    assert run_alone(code) == ["options(threads=1, progress='auto')"]


def test_options_nest_and_threadpoolctl_limits_the_pool():
    before = runtime.threads()
    with clustrs.options(threads=5):
        with threadpoolctl.threadpool_limits(3):
            assert runtime.threads() == 3
        assert runtime.threads() == 5
    assert runtime.threads() == before
    for bad in [{"threads": 0}, {"threads": "all"}, {"progress": "loud"}]:
        with pytest.raises(ValueError, match=next(iter(bad))):
            clustrs.options(**bad)


def test_progress_reaches_a_callback_and_a_bar(capsys):
    class Enough(Exception):
        pass

    def stop_once_under_way(stage, fraction):
        if fraction > 0:
            raise Enough(stage, fraction < 1)

    shape, call = ENDLESS["tiles"]
    with clustrs.options(progress=stop_once_under_way), pytest.raises(Enough) as stopped:
        call(make("noise", *shape))
    assert stopped.value.args == ("distances", True)

    with clustrs.options(progress=True):
        display = clustrs._options.open_display()
    display.update("merges", 0.25, seconds=1.9)
    assert capsys.readouterr().err == ""
    display.update("merges", 0.25, seconds=2.1)
    display.close()
    assert "merges" in capsys.readouterr().err
