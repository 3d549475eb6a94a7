"""Run the benchmarks. Each suite records its own inputs and runs the peers beside proftrace."""

import argparse
import importlib
import sys
from pathlib import Path

from harness import Bench

HERE = Path(__file__).resolve().parent


def main() -> int:
    suites = sorted(path.stem for path in (HERE / "suites").glob("[a-z]*.py"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", nargs="*", help=f"any of {', '.join(suites)}; the default is all")
    parser.add_argument("--proftrace", type=Path, default=HERE.parent / "target/release/proftrace")
    parser.add_argument("--work", type=Path, default=Path.home() / ".cache/proftrace-bench", help="keeps the inputs")
    parser.add_argument("--runs", type=int, default=3, help="timed runs of each command")
    options = parser.parse_args()
    if unknown := set(options.suite) - set(suites):
        parser.error(f"no suite is named {', '.join(unknown)}")
    options.work.mkdir(parents=True, exist_ok=True)
    bench = Bench(options.proftrace.resolve(), options.work.resolve(), options.runs)
    print("| Work | proftrace | Peer | Ratio | Target |\n|---|---|---|---|---|")
    for suite in options.suite or suites:
        importlib.import_module(f"suites.{suite}").main(bench)
    return int(bool(bench.missed))


if __name__ == "__main__":
    sys.exit(main())
