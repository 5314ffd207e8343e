"""Time clustrs beside its peers: python benches/speed.py [--data KIND] [PATTERN ...]"""

import argparse
import importlib
import os
import pkgutil
import re
from pathlib import Path

# These would hold NumPy's BLAS back, and must go before it loads.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import numpy as np
import tables
from harness import measure

from clustrs._clustrs import runtime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", help="run the rows whose name matches any of these")
    parser.add_argument(
        "--skip",
        action="append",
        default=[],
        metavar="PATTERN",
        help="leave out the rows that match, and the peers whose 'row: peer' does, but the first",
    )
    parser.add_argument("--data", choices=tables.KINDS, default="mixture", help="synthetic input")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--patience", type=float, default=60, help="seconds; slower peers run once")
    parser.add_argument("--detail", action="store_true", help="also time one thread, and AVX2")
    parser.add_argument("--alone", action="store_true", help="skip the peers and the check")
    parser.add_argument("--list", action="store_true", help="only list the rows")
    arguments = parser.parse_args()

    def matches(name: str, patterns: list[str]) -> bool:
        return any(re.search(pattern, name) for pattern in patterns)

    # A virtual machine's memory can be 30 times slower the first time that it is touched.
    np.ones(min(6 << 30, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 3), np.uint8)
    print(f"{runtime.threads()} threads, {runtime.simd_levels()[0]}, {arguments.data} data\n")
    print("| Row | Ours | Fastest peer | Ratio | Target | Peak memory | Threads | AVX2 |")
    print("|---|---|---|---|---|---|---|---|")
    for module in pkgutil.iter_modules([str(Path(__file__).parent / "rows")]):
        for row in importlib.import_module(f"rows.{module.name}").rows(arguments.data):
            if matches(row.name, arguments.skip) or not matches(
                row.name, arguments.patterns or [""]
            ):
                continue
            if arguments.list:
                print(f"| {row.name} |")
                continue
            try:
                contest = row.prepare()
            except tables.Unavailable as reason:
                print(f"| {row.name} | skipped: {reason} |")
                continue
            for peer in list(contest.peers)[1:]:
                if matches(f"{row.name}: {peer}", arguments.skip):
                    del contest.peers[peer]
            result = measure(
                contest, arguments.repeats, arguments.patience, arguments.detail, arguments.alone
            )
            ratio = result.peer_seconds / result.seconds
            cells = [
                row.name,
                duration(result.seconds),
                f"{result.peer} {duration(result.peer_seconds)}",
                f"{ratio:.1f}x",
                f"{row.target:g}x" + (" (short)" if ratio < row.target else ""),
                f"{result.peak_bytes / 1e6:.0f} MB",
                f"{result.one_thread_seconds / result.seconds:.1f}x",
                f"{result.peer_seconds / result.avx2_seconds:.1f}x",
            ]
            cells = [re.sub(r".*\bnan(x| s| MB)$", "-", cell) for cell in cells]
            print("|", " | ".join(cells), "|", flush=True)


def duration(seconds: float) -> str:
    if seconds < 1e-4:
        return f"{seconds * 1e6:.3g} µs"
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.1 else f"{seconds:.3g} s"


if __name__ == "__main__":
    main()
