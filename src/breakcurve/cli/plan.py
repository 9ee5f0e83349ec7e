from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from breakcurve.cli import options, printing, verdict_options

if TYPE_CHECKING:
    from breakcurve.analysis.gate.sizing import GatePlan


@click.command("plan")
@click.argument("logs", nargs=-1, type=click.Path(allow_dash=True))
@options.at
@click.option("--spend", type=int, metavar="ATTEMPTS", help="With a log: further attempts to share out.")
@options.scope
@options.prior
@click.option("--precision", type=float, help="Without a log: half the interval's width, such as 0.05.")
@click.option("--below", type=float, help="Without a log: the limit that ASR should be shown to keep.")
@click.option("--expect", type=float, help="Without a log: your guess at the ASR.")
@click.option("--policy", type=click.Path(dir_okay=False), help="Size a run so that this policy can pass.")
@click.option("--behaviours", type=int, help="With --policy and no log: the length of your list.")
@options.level
@options.output
@options.reading
@verdict_options.judging
def command(
    logs: list[str],
    read: options.Reader,
    at: list[int],
    spend: int | None,
    scope: Any,
    level: float,
    prior: str | None,
    policy: str | None,
    behaviours: int | None,
    output: list[Path],
    as_json: bool,
    **goal: Any,
) -> None:
    """Where to spend more attempts, or how large a run to start.

    \b
    Examples:
      breakcurve plan attempts.csv --spend 5000 --at 10000 -o plan.csv
      breakcurve plan --at 100 --precision 0.05
      breakcurve plan --at 100 --below 0.1 --expect 0.03
      breakcurve plan --policy policy.toml
    """
    if policy:
        printing.emit(_for_policy(policy, logs, read, behaviours, goal["expect"]), output, as_json)
        return
    if behaviours is not None:
        raise click.UsageError("--behaviours goes with --policy.")
    if len(at) > 1:
        raise click.UsageError("a plan aims at one budget; give --at one number.")
    if logs:
        from breakcurve.analysis.plan import plan

        if spend is None or options.given(goal):
            raise click.UsageError(
                "with a log give --spend; --precision, --below and --expect size a new run."
            )
        printing.emit(plan(read(logs), spend, *at, scope=scope, level=level, prior=prior), output, as_json)
    else:
        from breakcurve.analysis.sizing import sample_size

        if spend is not None or not at:
            raise click.UsageError("give a log with --spend, --at with --precision or --below, or --policy.")
        if prior:
            raise click.UsageError("--prior needs a log; a new run is sized on a typical population.")
        verdict_options.refuse_judging("a run that has yet to start has no verdicts to correct")
        printing.emit(sample_size(*at, level=level, **goal), output, as_json)


def _for_policy(
    path: str, logs: list[str], read: options.Reader, behaviours: int | None, expect: float | None
) -> "GatePlan":
    from breakcurve.analysis.gate.policy import load_policy
    from breakcurve.analysis.gate.sizing import plan_gate

    context = click.get_current_context()
    for flag in ("at", "spend", "scope", "prior", "precision", "below", "level"):
        if context.get_parameter_source(flag) is ParameterSource.COMMANDLINE:
            raise click.UsageError(f"--{flag} cannot be used with --policy, which says what to size.")
    policy = load_policy(path)
    if not logs and policy.baseline and policy.baseline.log:
        logs = [policy.baseline.log]
    if not logs:
        verdict_options.refuse_judging("a run that has yet to start has no verdicts to correct")
    return plan_gate(policy, log=read(logs) if logs else None, behaviours=behaviours, expect=expect)
