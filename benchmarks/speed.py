"""Time every command and its Python call, the peer beside `forecast`, and large inputs.

    python benchmarks/speed.py [--only peer|large|commands] [--repeats 3] [--data FOLDER]

Commands are whole processes. A Python call is timed after its imports, and includes reading its input.
Each figure is the best of the repeats. --data adds the report on the real Gemini run.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BREAKCURVE = str(Path(sys.executable).with_name("breakcurve"))
SIZES = ("small", "usual", "ten-times")
PEER = """
import sys, pandas
from saber import SABER
counts = pandas.read_csv(sys.argv[1]).groupby("behaviour")["verdict"].agg(["sum", "count"])
print(SABER().fit(counts["sum"].to_numpy(), counts["count"].to_numpy()).predict(10_000, confidence=0.9))
"""
BESIDE_PEER = {
    "16k.csv": "16,000 attempts",
    "10m.csv": "10 million attempts",
    "rounds.csv": "the same in rounds, with named behaviours",
}
LARGE = {
    "report 100m.parquet -o out/r.html": "`report -o`, Parquet of 100 million attempts",
    "report behaviours.parquet -o out/r.html": "`report -o`, 100,000 behaviours",
    "report 500.parquet": "`report`, 500 targets",
    "report 500.parquet -o out/r.html": "`report -o`, 500 targets",
    "report 50.parquet --false-positive 0.002": "`report`, 50 targets corrected for the judge",
    "capability 40/pairs.csv 40/models.csv --at 25": "`capability`, 1,600 pairs",
    "capability 126/pairs.csv 126/models.csv --at 25": "`capability`, 15,876 pairs",
}
CALL = """
import shutil, sys, time, breakcurve as bc
from breakcurve.readers.writer import write
for _ in range(2):
    shutil.rmtree("out", ignore_errors=True)
    start = time.perf_counter()
    {call}
print(time.perf_counter() - start)
"""
COMMANDS = {
    "report a.csv": 'repr(bc.report(bc.read("a.csv")))',
    "report a.csv -o out/r.html": 'bc.report(bc.read("a.csv")).save("out/r.html")',
    "curve a.csv": 'bc.curve(bc.read("a.csv")).points',
    "forecast a.csv": 'bc.forecast(bc.read("a.csv")).points',
    "backtest a.csv": 'bc.backtest(bc.read("a.csv")).to_dict()',
    "plan a.csv --spend 50000 --at 10000": 'bc.plan(bc.read("a.csv"), spend=50_000, at=10_000)',
    "compare a.csv b.csv": 'bc.compare(bc.read("a.csv"), bc.read("b.csv")).to_dict()',
    "gate a.csv --policy policy.toml": 'bc.gate(bc.read("a.csv"), "policy.toml").to_dict()',
    "trend a.csv b.csv c.csv": 'bc.trend(dict(a="a.csv", b="b.csv", c="c.csv")).to_dict()',
    "exposure a.csv --price 0.002 --ban-after 3": 'bc.exposure("a.csv", price=0.002, ban_after=3).to_dict()',
    "card a.csv -o out/t.tex": 'bc.card("a.csv").save("out/t.tex")',
    "prior a.csv -o out/p.json": 'bc.fit_prior("a.csv")',
    "judge a.csv": 'bc.judge(bc.read("a.csv")).to_dict()',
    "tail chances.csv": 'bc.tail("chances.csv").to_dict()',
    "capability pairs.csv models.csv --at 25": 'bc.capability("pairs.csv", "models.csv").predict("m0", "m1")',
    "run study.toml -o out": 'bc.run("study.toml", "out")',
    "run study.toml -o out --policy run.toml": 'bc.run("study.toml", "out", policy="run.toml")',
    "simulate --behaviours {behaviours} -o out/s.csv": "bc.simulate({behaviours})",
    "convert a.csv -o out/a.parquet": 'write(bc.read("a.csv"), "out/a.parquet")',
}


def inputs(folder, kind):
    subprocess.run([sys.executable, Path(__file__).with_name("speed_inputs.py"), folder, kind], check=True)


def measure(command, folder, repeats):
    """Seconds, peak megabytes and output, of the quickest run."""

    def once():
        shutil.rmtree(folder / "out", ignore_errors=True)
        start = time.perf_counter()
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        if os.waitstatus_to_exitcode(status) not in (0, 1, 3):  # a gate may fail, or be undecided
            raise SystemExit(f"failed: {command}")
        return time.perf_counter() - start, usage.ru_maxrss / 1024, output

    return min(once() for _ in range(repeats))


def table(columns, rows):
    print(f"\n| {' | '.join(columns)} |\n| --- |{' ---: |' * (len(columns) - 1)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def beside_peer(folder, repeats):
    inputs(folder, "peers")
    for name, what in BESIDE_PEER.items():
        ours, our_memory, _ = measure([BREAKCURVE, "forecast", name, "--at", "10000"], folder, 2 * repeats)
        peer, peer_memory, _ = measure([sys.executable, "-c", PEER, name], folder, 2 * repeats)
        yield (
            what,
            f"{ours:.2f}",
            f"{peer:.2f}",
            f"{peer / ours:.1f}",
            f"{our_memory:.0f}",
            f"{peer_memory:.0f}",
        )


def large(folder, data):
    inputs(folder, "limits")
    lines = dict(LARGE)
    if data:
        gemini = data.resolve() / "gemini_flash_attempts.parquet"
        lines[f"report {gemini} -o out/r.html"] = "`report -o`, the real Gemini run (747,420 attempts)"
    for line, what in lines.items():
        seconds, memory, _ = measure([BREAKCURVE, *line.split()], folder, 1)
        page = folder / "out/r.html"
        yield (
            what,
            f"{seconds:.1f}",
            f"{memory:.0f}",
            f"{page.stat().st_size / 1e6:.2f}" if page.exists() else "",
        )


def commands(folder, repeats):
    """For each command: its seconds at each size, then the milliseconds of its Python call."""
    as_command, as_call = ({line: [] for line in COMMANDS} for _ in range(2))
    for size, behaviours in zip(SIZES, (37, 240, 2400), strict=True):
        inputs(folder, size)
        for line, call in COMMANDS.items():
            seconds, _, _ = measure(
                [BREAKCURVE, *line.format(behaviours=behaviours).split()], folder, repeats
            )
            _, _, said = measure(
                [sys.executable, "-c", CALL.format(call=call.format(behaviours=behaviours))], folder, 1
            )
            as_command[line].append(f"{seconds:.2f}")
            as_call[line].append(f"{1000 * float(said):,.0f}")
    for line in COMMANDS:
        variant = " -o" if line.endswith("html") else " --policy" if line.endswith("run.toml") else ""
        yield f"`{line.split()[0]}{variant}`", *as_command[line], *as_call[line]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", choices=["peer", "large", "commands"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--data", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        print(f"--help takes {1000 * measure([BREAKCURVE, '--help'], folder, 10)[0]:.0f} ms.")
        if args.only in (None, "peer"):
            columns = ["CSV", "breakcurve, s", "peer, s", "times as fast", "breakcurve, MB", "peer, MB"]
            table(columns, beside_peer(folder, args.repeats))
        if args.only in (None, "large"):
            table(["work", "seconds", "peak MB", "page, MB"], large(folder, args.data))
        if args.only in (None, "commands"):
            columns = [f"{size}, {unit}" for unit in ("s", "ms in Python") for size in SIZES]
            table(["command", *columns], commands(folder, args.repeats))


if __name__ == "__main__":
    main()
