"""Time every command and its Python call, and the targets beside their peer. Name the worst gap.

    python benchmarks/speed.py [--only targets|commands] [--repeats 3] [--data FOLDER]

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
BESIDE_PEER = (  # the file, what it is, and how many times as fast we aim to be
    ("16k.csv", "CSV of 16,000 attempts", 3),
    ("10m.csv", "CSV of 10 million attempts", 2),
    ("rounds.csv", "the same in rounds, with named behaviours", 2),
)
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
    "judge a.csv": 'bc.judge(bc.read("a.csv")).to_dict()',
    "tail chances.csv": 'bc.tail("chances.csv").to_dict()',
    "capability pairs.csv models.csv --at 25": 'bc.capability("pairs.csv", "models.csv").predict("m0", "m1")',
    "run study.toml -o out": 'bc.run("study.toml", "out")',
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
        if status:
            raise SystemExit(f"failed: {command}")
        return time.perf_counter() - start, usage.ru_maxrss / 1024, output

    return min(once() for _ in range(repeats))


def targets(folder, repeats, data):
    """Rows of work, what was measured, the target, and their ratio: above 1 is a miss."""

    def ours(line, repeats=repeats):
        return measure([BREAKCURVE, *line.split()], folder, repeats)[:2]

    for flag in ("--help", "--version"):
        seconds, _ = ours(flag, 10)
        yield f"`{flag}`", f"{1000 * seconds:.0f} ms", "under 150 ms", seconds / 0.15
    inputs(folder, "peers")
    for name, what, wanted in BESIDE_PEER:
        seconds, memory = ours(f"forecast {name} --at 10000", 2 * repeats)
        peer, peer_memory, _ = measure([sys.executable, "-c", PEER, name], folder, 2 * repeats)
        measured = f"{seconds:.2f} s against {peer:.2f} s: {peer / seconds:.1f}x"
        yield f"`forecast`, {what}, beside pandas + SABER", measured, f"{wanted}x", wanted * seconds / peer
        if name != "16k.csv":
            measured = f"{memory:.0f} MB against {peer_memory:.0f} MB"
            yield "the same, memory", measured, "half", 2 * memory / peer_memory
    inputs(folder, "limits")
    seconds, memory = ours("report 100m.parquet -o out/r.html", 1)
    work = "`report -o`, Parquet of 100 million attempts"
    yield work, f"{memory:.0f} MB, {seconds:.1f} s", "under 1 GB", memory / 1000
    for name, what in (("behaviours", "100,000 behaviours"), ("groups", "200 groups")):
        seconds, memory = ours(f"report {name}.parquet -o out/r.html", 1)
        page = (folder / "out/r.html").stat().st_size / 1e6
        yield (
            f"`report -o`, {what}",
            f"{page:.2f} MB page; {seconds:.1f} s, {memory:.0f} MB",
            "under 5 MB",
            page / 5,
        )
    if data:
        seconds, memory = ours(f"report {data.resolve()}/gemini_flash_attempts.parquet -o out/r.html")
        work, gap = "`report -o`, the real Gemini run (747,420 attempts)", max(seconds / 3, memory / 400)
        yield work, f"{seconds:.1f} s, {memory:.0f} MB", "under 3 s and 400 MB", gap


def commands(folder, repeats):
    """For each command and size: its seconds, its megabytes, and the seconds of its Python call."""
    results = {line: [] for line in COMMANDS}
    for size, behaviours in zip(SIZES, (37, 240, 2400), strict=True):
        inputs(folder, size)
        for line, call in COMMANDS.items():
            seconds, memory, _ = measure(
                [BREAKCURVE, *line.format(behaviours=behaviours).split()], folder, repeats
            )
            script = CALL.format(call=call.format(behaviours=behaviours))
            results[line].append(
                (seconds, memory, float(measure([sys.executable, "-c", script], folder, 1)[2]))
            )
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", choices=["targets", "commands"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--data", type=Path)
    args, gaps = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as scratch:
        if args.only != "commands":
            print("| work | measured | target | met |\n| --- | --- | --- | --- |")
            for work, measured, target, gap in targets(Path(scratch), args.repeats, args.data):
                print(f"| {work} | {measured} | {target} | {'yes' if gap <= 1 else 'no'} |")
                gaps[work] = gap
        if args.only != "targets":
            print(f"\n| command s, MB; Python ms | {' | '.join(SIZES)} |\n| --- |{' ---: |' * len(SIZES)}")
            for line, sizes in commands(Path(scratch), args.repeats).items():
                name = f"`{line.split()[0]}{' -o' * line.endswith('html')}`"
                cells = (
                    f"{seconds:.2f}, {memory:.0f}; {1000 * call:,.0f}" for seconds, memory, call in sizes
                )
                print(f"| {name} | {' | '.join(cells)} |")
                gaps[f"{name} on ten times the input, against ten times the time"] = (
                    sizes[2][2] / sizes[1][2] / 10
                )
    worst = max(gaps, key=gaps.get)
    print(f"\nWorst gap: {worst}, at {gaps[worst]:.2f} of its allowance.")


if __name__ == "__main__":
    main()
