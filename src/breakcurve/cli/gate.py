import re
from pathlib import Path

import click

from breakcurve.cli import options, printing, verdict_options
from breakcurve.errors import InputError

_WRITTEN = click.Path(dir_okay=False, path_type=Path)
# How each kind of file that a gate writes begins: JUnit, HTML, Markdown, JSON, CSV and LaTeX.
_OWN = re.compile(
    rb'<\?xml[^>]*>\s*<testsuites name="breakcurve gate"'
    rb"|<!doctype html>.*default-src 'none'.*<title>Release gate</title>"
    rb"|# Release gate\s+\*\*(PASS|FAIL|UNDECIDED)[: ]"
    rb'|\{\s*"schema": \d+,\s*"outcome": "\w+",\s*"exit_code"'
    rb"|run,check,outcome,n,limit,"
    rb"|\\begin\{table\}.{,80}Check & Outcome & Behaviours & ASR@",
    re.DOTALL,
)
# Finds the files on a command line that is otherwise wrong.
_FILES = click.Command(
    None, params=[click.Option(["-o", "--output", "--junit"], multiple=True), click.Option(["--summary"])]
)


class _Gate(click.Command):
    """Takes back earlier verdicts before anything can go wrong, the parsing of flags included."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if ctx.resilient_parsing or set(args) & set(ctx.help_option_names):
            return super().parse_args(ctx, args)
        files = _FILES.make_context(None, [*args], resilient_parsing=True, ignore_unknown_options=True).params
        _withdraw(*files["output"] or ())
        try:
            return super().parse_args(ctx, args)
        except click.UsageError:
            summary = Path(files["summary"] or "")
            if summary.is_file() and b"\n# Release gate" in summary.read_bytes():
                _write(summary, "\n**NO VERDICT:** the command line was wrong.\n", "a")
            raise


@click.command("gate", cls=_Gate)
@options.logs
@click.option(
    "--policy", required=True, type=click.Path(dir_okay=False), help="The TOML file with the limits."
)
@click.option(
    "--baseline", type=click.Path(), help="The earlier log, in place of the one that the policy names."
)
@click.option("--junit", type=_WRITTEN, help="Write JUnit XML, even if the input is bad.")
@click.option("--summary", type=_WRITTEN, help="Append Markdown to this file, such as $GITHUB_STEP_SUMMARY.")
@options.output
@options.reading
@verdict_options.judging
def command(
    logs: list[str],
    read: options.Reader,
    policy: str,
    baseline: str | None,
    junit: Path | None,
    summary: Path | None,
    output: list[Path],
    as_json: bool,
) -> None:
    """May this ship?

    Exits 0 (pass), 1 (fail), 2 (bad input) or 3 (the data cannot decide).
    The smallest policy is two lines: at = 100 and max_asr = 0.3.

    \b
    Example:
      breakcurve gate attempts.csv --policy policy.toml --junit gate.xml
    """
    from breakcurve.analysis.gate.policy import load_policy
    from breakcurve.analysis.gate.verdict import gate
    from breakcurve.reporting import document, markdown
    from breakcurve.reporting import junit as xml

    def keep(*inputs: object) -> None:
        for path in filter(None, [junit, summary, *output]):
            if any(_same(path, source) for source in inputs):
                raise click.UsageError(f"{path} is an input of this command. Write to another file.")

    keep(*logs, policy, baseline)
    if junit and _occupied(junit) and junit.suffix.lower() != ".xml":
        raise click.UsageError(f"--junit would replace {junit}, which no gate wrote. Name an .xml file.")
    try:
        rules = load_policy(policy)
        baseline = baseline or (rules.baseline.log if rules.baseline else None)
        keep(baseline, rules.behaviours)
        if baseline and any(_same(Path(baseline), path) for path in logs):
            raise InputError(
                f"{baseline} is both the log and its baseline. To compare two targets of one log, give "
                "[baseline] a target and no log."
            )
        result = gate(read(logs), rules, baseline=read([baseline]) if baseline else None)
        printing.emit(result, output, as_json)
        _write(junit, xml.document(result))
        _write(summary, "\n" + markdown.page(list(document.in_full(document.blocks(result)))), "a")
    except click.UsageError:
        raise
    except Exception as error:  # Python exits 1 on a crash, which would read as a verdict
        why = str(error) if isinstance(error, InputError | OSError) else f"the gate could not run: {error!r}"
        _withdraw(*output, *filter(None, [junit]))  # some may have been written just now
        if junit and not _occupied(junit):
            _write(junit, xml.no_verdict(why))
        _write(summary, f"\n**NO VERDICT:** {markdown.escape(why)}\n", "a")
        raise InputError(why) from error
    raise SystemExit(result.exit_code)


def _withdraw(*names: str | Path) -> None:
    """Delete those of these files that a gate wrote."""
    for path in filter(_occupied, map(Path, names)):
        with path.open("rb") as file:
            start = file.read(500)
        if _OWN.match(start):
            path.resolve().unlink()


def _occupied(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _write(path: Path | None, text: str, mode: str = "w") -> None:
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open(mode, encoding="utf-8") as file:
            file.write(text)


def _same(path: Path, other: object) -> bool:
    return isinstance(other, str) and path.exists() and Path(other).exists() and path.samefile(other)
