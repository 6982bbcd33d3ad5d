"""Measures handoffgraph beside its peers, and prints each target as met or missed."""

import argparse
import os
import sys
import tempfile
import time
import traceback

import report
from results import Results, machine
from rows import MEASUREMENTS, ONLY_BY_NAME
from stores import Stores
from trials import HERE, Bench

PAGE = HERE.parent / "docs" / "performance.md"
BUILD = HERE.parent / "build"


def parse_options():
    """Returns the options, with the `results` to keep, the `rows` to measure and those `shown`."""
    known = ", ".join(MEASUREMENTS)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "rows", nargs="*", help=f"any of {known}; by default all but {', '.join(ONLY_BY_NAME)}"
    )
    parser.add_argument("--saved", action="store_true", help="measure nothing: use saved results")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "--write",
        action="store_true",
        help="update docs/performance.md, with this machine's saved results for rows not named",
    )
    mode.add_argument("--quick", action="store_true", help="only try the rows, at small sizes")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(MEASUREMENTS):
        parser.error(f"no row is named {min(unknown)}: choose from {known}")

    options.results = Results(BUILD / ("bench-quick" if options.quick else "bench"))
    absent = options.results.missing(ONLY_BY_NAME)
    usual = [name for name in MEASUREMENTS if name not in ONLY_BY_NAME]
    measured = [] if options.saved else options.rows or usual
    if options.rows and not options.write:
        shown = options.rows
    else:
        shown = [name for name in MEASUREMENTS if name in measured or name not in absent]
    options.rows = [name for name in MEASUREMENTS if name in measured]
    options.shown = [name for name in MEASUREMENTS if name in shown]
    if options.write:
        _check_writing(parser, options)
    return options


def _check_writing(parser, options):
    """Refuses now what would fail only after all of the measuring."""
    if missing := report.missing_blocks(PAGE):
        parser.error(f"--write needs the block <!-- results:{missing[0]} --> in {PAGE.name}")
    kept = [name for name in options.shown if name not in options.rows]
    if missing := options.results.missing(kept):
        parser.error(
            f"this machine has no saved results of these, so name them: {' '.join(missing)}"
        )


def measure(names, results, quick):
    """Saves each measurement as it ends. One that fails is left missing, and the others go on."""
    with tempfile.TemporaryDirectory() as folder, Bench(Stores(folder), quick) as bench:
        needs = [recipe for name in names for recipe in MEASUREMENTS[name].needs(bench)]
        for name in names:
            results.forget(name)
            if needs and MEASUREMENTS[name].needs(bench):
                _prepare(bench, needs)
                needs = []
            try:
                _measure(bench, name, results)
            except Exception:
                traceback.print_exc()
                bench.stop_processes()


def _prepare(bench, needs):
    began = time.monotonic()
    bench.stores.prepare(needs)
    print(f"Filled the stores in {time.monotonic() - began:.0f} s", file=sys.stderr)


def _measure(bench, name, results):
    began = time.monotonic()
    bench.log.clear()
    rows = list(MEASUREMENTS[name].rows(bench))
    seconds = time.monotonic() - began
    results.save(name, rows, bench.log, seconds)
    print(f"Measured {name} in {seconds:.0f} s", file=sys.stderr)


def draw_chart(rows, folder):
    import chart  # matplotlib is slow to import

    path = folder / "performance.svg"
    chart.draw(rows, path)
    print(f"\nThe chart is {os.path.relpath(path)}")


def main():
    options = parse_options()
    results = options.results
    measure(options.rows, results, options.quick)

    rows = [row for name in options.shown for row in results.load(name) or ()]
    blocks = report.blocks(rows, machine())
    print("\n\n".join(blocks.values()))
    if missing := results.missing(options.shown):
        sys.exit(f"\nThese have no results, so run them again: {' '.join(missing)}")
    if options.write:
        report.rewrite(PAGE, blocks)
    if not options.quick:
        draw_chart(rows, PAGE.parent if options.write else results.folder)


if __name__ == "__main__":
    main()
