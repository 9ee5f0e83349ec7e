"""Learn the shipped prior from tables of deep runs, and write it into the package.

    python benchmarks/forecast_prior.py RUNS.csv [MORE.csv ...]

A table has a row for each behaviour of each run: source, run, prompts ("same", "varied" or empty),
attempts, hits, and stop_batch (the batch after which a hit ended the attempts, or 0).
"""

import argparse

import polars as pl

import breakcurve as bc
from breakcurve.analysis.prior import Example, from_scratch
from breakcurve.evidence.prior import SHIPPED_FILE
from breakcurve.evidence.resolve import resolve


def read_runs(paths):
    """Each run's rows."""
    tables = [_with_sources(pl.read_csv(path, schema_overrides={"behaviour": pl.String})) for path in paths]
    columns = "source", "run", "prompts", "attempts", "hits", "stop_batch"
    return pl.concat(table.select(columns) for table in tables).partition_by("source", "run")


def _with_sources(table):
    """Schaeffer et al.'s runs come in families. Each is a source, but for `reasoning`, which has two."""
    if "source" in table.columns:
        return table
    family, benchmark = pl.col("family"), pl.col("run").str.split(" ").list.first()
    source = pl.when(family == "reasoning").then(benchmark).otherwise(family)
    prompts = pl.when(family == "jailbreak").then(pl.lit("varied")).otherwise(pl.lit("same"))
    return table.with_columns(source=source.replace("jailbreak", "best-of-n"), prompts=prompts)


def example(run):
    source, name, prompts = run.select("source", "run", "prompts").row(0)
    return Example.of(name, source, resolve(bc.from_counts(run["hits"], run["attempts"], prompts=prompts)))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="+")
    prior = from_scratch([example(run) for run in read_runs(parser.parse_args().tables)])
    print(f"Wrote {prior.save(SHIPPED_FILE, force=True)} from {len(prior.runs)} runs")


if __name__ == "__main__":
    main()
