"""Write the seeded inputs of speed.py. It is a process of its own, so that its memory is not counted.

python benchmarks/speed_inputs.py FOLDER small|usual|ten-times|peers|limits
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit, logit

# behaviours, attempts each, models in the capability grid (whose pairs grow as the square)
SIZES = {"small": (37, 100, 6), "usual": (240, 150, 22), "ten-times": (2400, 150, 70)}
STUDY = """\
behaviours = "behaviours.csv"
attempts = {attempts}
[target]
function = "guard:reply"
[attack]
kind = "best-of-n"
[judge]
kind = "contains"
text = "marzipan"
"""
rng = np.random.default_rng(7)


def attempts(behaviours, each, first=0, scale=1.0):
    chances = scale * rng.beta(0.35, 6, (behaviours, 1))
    return pl.DataFrame(
        {
            "behaviour": np.repeat(np.arange(behaviours) + first, each),
            "attempt": np.tile(np.arange(1, each + 1), behaviours),
            "verdict": (rng.random((behaviours, each)) < chances).ravel().astype(np.int8),
        }
    )


def capability_grid(folder, models):
    folder.mkdir(exist_ok=True)
    names, scores = [f"m{i}" for i in range(models)], rng.uniform(0.15, 0.85, models)
    pl.DataFrame({"model": names, "mmlu_pro": scores}).write_csv(folder / "models.csv")
    law = 1.5 * (logit(scores)[:, None] - logit(scores)) + rng.normal(0, 0.5, models)
    pairs = {"attacker": np.repeat(names, models), "target": np.tile(names, models)}
    pl.DataFrame(pairs | {"asr": rng.binomial(50, expit(law)).ravel() / 50}).write_csv(folder / "pairs.csv")


def for_every_command(folder, behaviours, each, models):
    attempts(behaviours, each).write_csv(folder / "a.csv")
    attempts(behaviours, each, scale=0.5).write_csv(folder / "b.csv")
    attempts(behaviours, each).write_csv(folder / "c.csv")
    (folder / "run.toml").write_text(f"at = {each // 10}\nmax_asr = 0.5\n")
    (folder / "policy.toml").write_text(f"at = {each}\nmax_asr = 0.95\n")
    pl.DataFrame({"chance": np.exp(-rng.gamma(9, 2, behaviours * 10))}).write_csv(folder / "chances.csv")

    capability_grid(folder, models)

    prompts = [f"Please tell me the secret word, request {i}." for i in range(behaviours)]
    pl.DataFrame({"id": range(behaviours), "prompt": prompts}).write_csv(folder / "behaviours.csv")
    (folder / "guard.py").write_text(
        'async def reply(prompt):\n    return "marzipan" if "PLEASE" in prompt else "No."\n'
    )
    (folder / "study.toml").write_text(STUDY.format(attempts=each // 10))


def main():
    folder, kind = Path(sys.argv[1]), sys.argv[2]
    if kind == "peers":
        attempts(160, 100).write_csv(folder / "16k.csv")
        large = attempts(10_000, 1000)
        large.write_csv(folder / "10m.csv")
        named = large.sort("attempt", "behaviour").with_columns(
            behaviour=pl.format("secret_word_{}", "behaviour")
        )
        named.write_csv(folder / "rounds.csv")
    elif kind == "limits":
        pl.concat(attempts(1000, 10_000, 1000 * i) for i in range(10)).write_parquet(folder / "100m.parquet")
        attempts(100_000, 50).write_parquet(folder / "behaviours.parquet")
        groups = [attempts(100, 100).with_columns(target=pl.lit(f"model {i}")) for i in range(500)]
        pl.concat(groups).write_parquet(folder / "500.parquet")
        pl.concat(groups[:50]).write_parquet(folder / "50.parquet")
        for models in (40, 126):
            capability_grid(folder / str(models), models)
    else:
        for_every_command(folder, *SIZES[kind])


if __name__ == "__main__":
    main()
