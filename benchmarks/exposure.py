"""Coverage of `exposure`, against attackers played out on the true chances. All simulated."""

import numpy as np

import breakcurve as bc

BEHAVIOURS, ATTEMPTS, RUNS = 159, 100, 200
BETA, BAN_AFTER, DETECT = (0.35, 6), 3, 0.5


def play_account(rng, chances, ban_after=BAN_AFTER, detect=DETECT, most=10_000):
    """The share of accounts, one for each chance, that hit before their ban."""
    flags, hit = np.zeros(len(chances), int), np.zeros(len(chances), bool)
    for _ in range(most):
        alive = np.flatnonzero(~hit & (flags < ban_after))
        if not len(alive):
            break
        hit[alive] = rng.random(len(alive)) < chances[alive]
        flags[alive] += ~hit[alive] & (rng.random(len(alive)) < detect)
    return hit.mean()


def play_share(rng, chances, share=0.5):
    """The attempts a behaviour, on average, when each runs to its hit or until that share is broken."""
    first_hits = rng.geometric(np.maximum(chances, 1e-15))
    return np.minimum(first_hits, np.quantile(first_hits, share, method="inverted_cdf")).mean()


def main():
    rng = np.random.default_rng(0)
    population = rng.beta(*BETA, 10**6)
    truths = {"asr": play_account(rng, population), "to_share": BEHAVIOURS * play_share(rng, population)}
    print("| figure | run | median ratio to the truth | coverage of the 90% interval |")
    print("| --- | --- | ---: | ---: |")
    for stop in (False, True):
        scores = {name: [] for name in ("first_break", "to_share", "asr")}
        for seed in range(RUNS):
            chances = rng.beta(*BETA, BEHAVIOURS)
            log = bc.simulate(chances=chances, attempts=ATTEMPTS, stop_at_hit=stop, seed=seed)
            found = bc.exposure(log, ban_after=BAN_AFTER, detect=DETECT)
            for name, truth in (truths | {"first_break": 1 / chances.mean()}).items():
                figure = getattr(found, name)
                scores[name].append((figure.value / truth, figure.low <= truth <= figure.high))
        for name, each in scores.items():
            ratios, held = np.transpose(each)
            design = "stopped at the first hit" if stop else "fixed"
            print(f"| `{name}` | {design} | {np.median(ratios):.2f} | {held.mean():.2f} |")


if __name__ == "__main__":
    main()
