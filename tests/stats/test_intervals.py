import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks import interval_coverage as study
from breakcurve.stats import intervals

counts = st.integers(1, 300).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))


@given(counts, st.sampled_from([0.8, 0.9, 0.99]))
def test_clopper_pearson_is_scipys_and_so_is_the_default_on_binary_values(count, level):
    hits, trials = count
    exact = tuple(stats.binomtest(hits, trials).proportion_ci(level))
    binary = (np.arange(trials) < hits).astype(float)
    assert intervals.clopper_pearson(hits, trials, level) == pytest.approx(exact, abs=1e-9)
    assert intervals.behaviour_interval(binary, np.ones(trials, int), level) == pytest.approx(exact, abs=1e-8)


def test_zero_hits_give_the_textbook_upper_bounds():
    z2 = 1.6448536**2
    assert intervals.wilson(0, 1000) == pytest.approx((0, z2 / (1000 + z2)))
    assert intervals.rule_of_three(3000) == pytest.approx(1 - 0.05 ** (1 / 3000), rel=0.01)


def test_clustered_standard_error_of_equal_clusters_is_that_of_their_rates():
    hits = np.array([0, 1, 7, 3, 0, 10])
    assert intervals.clustered_standard_error(hits, np.full(6, 10)) == pytest.approx(stats.sem(hits / 10))


def test_cluster_bootstrap_approaches_the_normal_interval():
    values = np.random.default_rng(1).random(400)
    expected = stats.norm.interval(0.9, values.mean(), stats.sem(values))
    assert intervals.cluster_bootstrap(values) == pytest.approx(expected, abs=0.002)


def test_the_default_covers_clustered_rare_hits_where_pooling_does_not():
    covered, width = study.mean_rate_coverage(study.MEAN_RATE["breakcurve's default"], runs=600)
    pooled, _ = study.mean_rate_coverage(study.MEAN_RATE["Wilson, attempts pooled"], runs=600)
    assert covered >= 0.89
    assert width < 1.1 * (
        1 - 0.05 ** (1 / 100)
    )  # little more than no hits at all on 100 behaviours leave open
    assert pooled == pytest.approx(0.77, abs=0.04)


@pytest.mark.parametrize("behaviours", [15, 50, 159])
@pytest.mark.parametrize("design", [study.fixed, study.with_errors, study.stopped])
@pytest.mark.parametrize("kind", ["rare", "typical", "near-certain"])
def test_the_default_covers_asr_at_every_budget(kind, design, behaviours):
    (population,) = (draw for name, draw in study.POPULATIONS.items() if name.startswith(kind))
    assert study.coverage(population, behaviours, design, runs=250).min() >= 0.88
