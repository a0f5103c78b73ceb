"""Prints the tables of docs/performance.md."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import logs
import noisy
import scaling
import sidecar
import throughput

PARTS = ["throughput", "peers", "noisy", "sidecar", "scaling"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--skip", action="append", choices=PARTS, default=[])
    parser.add_argument("--megabytes", type=int, default=256)
    args = parser.parse_args()
    with TemporaryDirectory() as name:
        folder = Path(name)
        if "throughput" in args.skip:
            flood = logs.make("flood", args.megabytes, folder)
        else:
            workloads = logs.make_all(args.megabytes, folder)
            tools = [throughput.CAT, throughput.RIPGREP, throughput.DECODE]
            tools += [] if "peers" in args.skip else throughput.SLOW_PEERS
            throughput.print_table(workloads, tools)
            print()
            throughput.print_small_logs()
            flood = next(log for log in workloads if log.name == "flood")
        if "noisy" not in args.skip:
            print()
            noisy.print_table(folder)
        if "sidecar" not in args.skip:
            print()
            sidecar.print_table(flood)
        if "scaling" not in args.skip:
            print()
            scaling.print_tables(flood)


if __name__ == "__main__":
    main()
