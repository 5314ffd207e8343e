"""What every long call owes its host: signals, forks, threads and memory."""

import multiprocessing
import os
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import joblib
import numpy as np
import pytest
import threadpoolctl
from datasets import make
from numpy.testing import assert_array_equal

import clustrs
from clustrs import hierarchy, vq
from clustrs._clustrs import runtime

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's process interfaces")


def with_gaps(X):
    return np.where(X > 2.5, np.nan, X)


def tree_of(X):
    return clustrs.linkage(X, "ward")


# Each is large enough to start a pool.
CALLS = {
    "cdist": lambda X: clustrs.cdist(X, X[:300], "mahalanobis"),
    "squareform": lambda X: clustrs.squareform(clustrs.pdist(X))[::50],
    "condensed": lambda X: clustrs.linkage(clustrs.pdist(X), "average"),
    "gaps": lambda X: clustrs.hclust(with_gaps(X[:500] % 2.6), metric="spearman").Z,
    "cophenet": lambda X: hierarchy.cophenet(tree_of(X), clustrs.pdist(X))[0],
    "leaf order": lambda X: hierarchy.optimal_leaf_ordering(tree_of(X[:700]), X[:700]),
    "vq": lambda X: vq.kmeans2(X, 50, minit="points", seed=0)[0],
    "hartigan-wong": lambda X: clustrs.kmeans(X, 7, n_init=3, algorithm="hartigan-wong").centers,
    "fuzzy": lambda X: clustrs.fuzzy_cmeans(X, 7, max_iter=5).memberships,
    "assign": lambda X: clustrs.assign(X[:300], X, X[:, 0] > 0).distances,
    "bootstrap": lambda X: clustrs.bootstrap(X, of="columns", n_boot=10).counts,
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
    "cdist": ((4000, 1500), lambda X: clustrs.cdist(X, X, "kendall")),
    "gaps": ((4000, 1500), lambda X: clustrs.hclust(with_gaps(X), metric="kendall")),
    "assign": ((400_000, 20), lambda X: clustrs.assign(X, X, X[:, 0] > 0, "single", "canberra")),
    "vq": ((600_000, 20), lambda X: vq.vq(X, X)),
    "fuzzy": ((50_000, 20), lambda X: clustrs.fuzzy_cmeans(X, 99, m=1.1, tol=0, max_iter=10**6)),
    "hartigan-wong": (
        (50_000, 20),
        lambda X: clustrs.kmeans(X, 500, n_init=5000, algorithm="hartigan-wong"),
    ),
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


@cache
def table():
    return make("mixture", 2600, 24)


def call(name):
    return CALLS[name](table())


@cache
def on_one_thread(name):
    with clustrs.options(threads=1):
        return call(name)


@pytest.mark.parametrize("name", CALLS)
def test_threads_and_concurrent_calls_change_no_bit(name):
    with clustrs.options(threads=7), ThreadPoolExecutor(3) as pool:
        for result in pool.map(call, [name] * 3):
            assert_array_equal(result, on_one_thread(name))


def test_joblibs_workers_read_its_memmaps_and_keep_to_their_share():
    with joblib.parallel_config("loky", n_jobs=2, inner_max_num_threads=1, max_nbytes=0):
        tasks = [*CALLS.values(), lambda _: repr(clustrs.options())]
        *results, options = joblib.Parallel()(joblib.delayed(task)(table()) for task in tasks)
    assert "threads=1," in options
    for name, result in zip(CALLS, results, strict=True):
        assert_array_equal(result, on_one_thread(name))


def test_a_spawned_worker_keeps_to_its_share_though_the_script_imports_first(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        textwrap.dedent("""
            import multiprocessing, os, clustrs
            def options():
                return repr(clustrs.options())
            if __name__ == "__main__":
                os.environ["OMP_NUM_THREADS"] = "1"
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    print(pool.apply(options))
        """)
    )
    assert "threads=1," in subprocess.check_output([sys.executable, script], text=True)


def test_threads_may_fill_parts_of_one_output():
    X, out = table(), np.empty((2600, 2600))
    with ThreadPoolExecutor(4) as pool:
        parts = zip(np.array_split(X, 9), np.array_split(out, 9), strict=True)
        list(pool.map(lambda part: clustrs.cdist(part[0], X, out=part[1]), parts))
    assert_array_equal(out, clustrs.cdist(X, X))


def test_the_interpreter_can_exit_during_a_call():
    printed = run_alone("""
        import io, sys, threading, time
        X, under_way = np.random.default_rng(0).normal(size=(400_000, 20)), threading.Event()

        class SlowTerminal(io.FileIO):
            def write(self, text):
                under_way.set()
                time.sleep(0.2)
                return super().write(text)

        sys.stderr = io.TextIOWrapper(io.BufferedWriter(SlowTerminal(2, "w", closefd=False)))
        clustrs.options(progress=lambda stage, fraction: print(stage, file=sys.stderr, flush=True))
        endless = lambda: clustrs.linkage(X, "single", "canberra")
        threading.Thread(target=endless, daemon=True).start()
        print(under_way.wait())
    """)
    assert printed == ["True"]


@linux_only
@pytest.mark.parametrize("name", ENDLESS)
def test_a_signal_stops_the_call(name):
    shape, endless = ENDLESS[name]

    def interrupt(stage, fraction):
        if stage:
            os.kill(os.getpid(), signal.SIGUSR1)

    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with clustrs.options(progress=interrupt), pytest.raises(KeyboardInterrupt):
            endless(make("noise", *shape))
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert clustrs.pdist(np.eye(400)).max() == np.sqrt(2)


@linux_only
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_beside_idle_and_busy_pools_can_call_again():
    expected = [on_one_thread(name) for name in CALLS]
    with clustrs.options(threads=3), ThreadPoolExecutor(2) as threads:
        list(threads.map(call, ["pdist"] * 2))
        threads.submit(call, "stored")
        with multiprocessing.get_context("fork").Pool(1) as child:
            results = child.map_async(call, CALLS).get(timeout=300)
    for result, wanted in zip(results, expected, strict=True):
        assert_array_equal(result, wanted)


@linux_only
def test_a_child_forked_during_the_first_call_can_call():
    printed = run_alone("""
        import os, signal, sys, threading
        sys.setswitchinterval(1e-6)
        X = np.eye(3)

        def fails_in_child(task):
            if (child := os.fork()) == 0:
                signal.alarm(60)
                os._exit(task())
            return os.waitpid(child, 0)[1] != 0

        def call():
            return len(clustrs.pdist(X)) != 3

        def fork_beside_a_call():
            threading.Thread(target=call).start()
            return fails_in_child(call)

        print(any(fails_in_child(fork_beside_a_call) for _ in range(20)))
    """)
    assert printed == ["False"]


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


@linux_only
def test_the_interpreter_lives_however_little_memory_is_left():
    printed = run_alone("""
        import os, resource
        import pandas
        from clustrs import hierarchy
        n = 200_000
        tall = np.random.default_rng(0).normal(size=(n, 2))
        wide, labels, merges = tall.T.copy(), np.arange(n) % 2, np.arange(1.0, n)
        Z = np.c_[np.r_[0, n - 1 + merges[:-1]], merges, merges, merges + 1]
        for call in [
            lambda: hierarchy.fcluster(Z, 3, "maxclust"),
            lambda: hierarchy.inconsistent(Z),
            lambda: clustrs.Tree(Z).schedule(),
            lambda: clustrs.anova(tall, labels),
            lambda: clustrs.assign(tall[:3], tall, labels, "ward"),
            lambda: clustrs.dist(wide, standardize="z"),
            lambda: clustrs.kmeans(wide, 2, n_init=1),
            lambda: clustrs.kmeans(tall, 9, n_init=1, max_iter=2),
        ]:
            for spare in [1 << 20, 4 << 20, 11 << 20, 12 << 20, 24 << 20, 48 << 20]:
                if os.fork() == 0:
                    clustrs.options(threads=2)
                    clustrs.pdist(tall[:2000])
                    used = int(open("/proc/self/status").read().split("VmData:")[1].split()[0])
                    resource.setrlimit(resource.RLIMIT_DATA, (1024 * used + spare,) * 2)
                    try:
                        call()
                    except MemoryError:
                        pass
                    os._exit(0)
                print(os.wait()[1])
    """)
    assert printed == ["0"] * 48


@linux_only
def test_a_large_inverse_covariance_is_refused_or_used():
    printed = run_alone("""
        import resource
        clustrs.options(threads=2)
        clustrs.pdist(np.zeros((2000, 2)))
        X, VI = np.eye(3, 4000), 8 * np.eye(4000)
        used = int(open("/proc/self/status").read().split("VmData:")[1].split()[0])
        for copies in [0.5, 1.5, 2.5]:
            limit = 1024 * used + int(copies * VI.nbytes)
            resource.setrlimit(resource.RLIMIT_DATA, (limit, resource.RLIM_INFINITY))
            try:
                print(clustrs.pdist(X, "mahalanobis", VI=VI).round(9))
            except MemoryError as error:
                print(str(error).split(" needs")[0])
    """)
    assert printed == ["a copy of the metric's argument", "a copy of VI", "[4. 4. 4.]"]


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

    shape, endless = ENDLESS["tiles"]
    with clustrs.options(progress=stop_once_under_way), pytest.raises(Enough) as stopped:
        endless(make("noise", *shape))
    assert stopped.value.args == ("distances", True)

    with clustrs.options(progress=True):
        display = clustrs._options.open_display()
    display.update("merges", 0.25, seconds=1.9)
    assert capsys.readouterr().err == ""
    display.update("merges", 0.25, seconds=2.1)
    display.close()
    assert "merges" in capsys.readouterr().err


@pytest.mark.parametrize("stderr", ["None", "object()", "open(os.devnull); sys.stderr.close()"])
def test_a_long_call_needs_no_proper_stderr(stderr):
    printed = run_alone(f"""
        import os, sys
        sys.stderr = {stderr}
        print(len(clustrs.pdist(np.ones((1500, 200)), "minkowski", p=1.7)))
        sys.stderr = None
    """)
    assert printed == ["1124250"]


@linux_only
def test_a_threadpoolctl_block_leaves_the_count_automatic():
    printed = run_alone("""
        import os, threadpoolctl
        with threadpoolctl.threadpool_limits(1):
            pass
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        if os.fork() == 0:
            print(clustrs.options(), flush=True)
            os._exit(0)
        os.wait()
    """)
    assert printed == ["options(threads=1, progress='auto')"]


@linux_only
def test_memory_that_cannot_be_measured_is_not_taken_for_none():
    printed = run_alone("""
        import resource
        clustrs.options(progress=False)
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
        print(len(clustrs.pdist(np.zeros((4500, 1)))))
    """)
    assert printed == ["10122750"]
