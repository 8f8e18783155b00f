"""Raking, entropy balancing and refinement, against their textbook algorithms."""

import numpy as np
import pandas as pd
import pytest
from conftest import MODELS, POINT, cli, data, example
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from scipy.special import softmax, xlogy

import bayes_maxent as bm

MEANS = {"a": 0.0, "b": 0.1}


def sample(n=300, seed=0):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(0.3, size=(2, n))
    labels = {"g": rng.choice(list("pqr"), n), "h": rng.choice(["no", "yes"], n)}
    design = {"w": rng.uniform(0.5, 2, n), "site": np.arange(n) % 30, "k": rng.integers(1, 4, n)}
    return pd.DataFrame({"a": a, "b": b, "y": a + b**2 + rng.normal(size=n)} | labels | design)


def tilted(x, targets, base=1.0):
    """Each row's share of the weight, by a general root finder."""

    def shares(lam):
        return softmax(x @ lam + np.log(base))

    return shares(optimize.fsolve(lambda lam: shares(lam) @ x - targets, np.zeros(x.shape[1])))


def outcome(fit, name="outcomes"):
    """The classic estimate, and the standard error that the interval amounts to."""
    row = fit.quantity(name).iloc[0]
    return row["ml"], (row["upper"] - row["lower"]) / 3.29


def test_raking_is_iterative_proportional_fitting():
    rows, margins = sample(), {"g": {"p": 500, "q": 300, "r": 200}, "h": {"no": 0.3, "yes": 0.7}}
    weights = rows["w"].copy()
    for name, margin in list(margins.items()) * 50:
        weights *= rows[name].map(margin) / weights.groupby(rows[name]).transform("sum")
    fit = bm.Reweight("y ~ g + h", moments=margins, sampling_weights="w").fit(rows)
    np.testing.assert_allclose(fit.weights(), weights / weights.mean(), rtol=1e-6)
    assert outcome(fit)[0] == pytest.approx(np.average(rows["y"], weights=weights))
    size = fit.quantity("effective_size")["after"].item()
    assert size == pytest.approx(weights.sum() ** 2 / (weights**2).sum())


@given(st.integers(0, 99), st.floats(-6, 6), st.floats(-1e3, 1e3))
def test_weights_meet_their_targets_in_any_units(seed, log_unit, origin):
    rows, unit = sample(80, seed), 10**log_unit
    moved = rows.assign(a=(rows["a"] + origin) * unit)
    model = bm.Reweight("a + b", moments=MEANS | {"a": origin * unit}, sampler=POINT)
    expected = 80 * tilted(rows[["a", "b"]].to_numpy(), [0, 0.1])
    np.testing.assert_allclose(model.fit(moved).weights(), expected, rtol=1e-5)


@pytest.mark.parametrize("cluster", [None, "site"])
def test_the_interval_is_that_of_the_jackknife(cluster):
    rows = sample()
    units = rows[cluster] if cluster else rows.index
    left = [rows[units != unit] for unit in np.unique(units)]
    means = [tilted(own[["a", "b"]].to_numpy(), [0, 0.1], own["w"]) @ own["y"] for own in left]
    fit = bm.Reweight("y ~ a + b", moments=MEANS, sampling_weights="w", cluster=cluster).fit(rows)
    assert outcome(fit)[1] == pytest.approx(np.std(means) * (len(left) - 1) ** 0.5, rel=0.08)


def test_estimated_targets_add_their_own_error():
    rows = sample(2000).eval("y = 2 * a")
    fit = bm.Reweight("y ~ a + b", moments=MEANS, n=100).fit(rows)
    assert outcome(fit)[1] == pytest.approx(2 / 100**0.5, rel=0.06)


def test_an_effect_on_the_treated_and_its_error_match_a_bootstrap(rng):
    rows = sample(600)
    rows["arm"] = rng.random(600) < 0.3 + 0.1 * np.sign(rows["a"])
    rows["y"] += rows["arm"] * (1 + rows["a"])
    x, y, arm = rows[["a", "b"]].to_numpy(), rows["y"].to_numpy(), rows["arm"].to_numpy()

    def effect(w):
        targets = np.average(x[arm], 0, w[arm])
        return np.average(y[arm], 0, w[arm]) - tilted(x[~arm], targets, w[~arm]) @ y[~arm]

    estimate, error = outcome(bm.Reweight("y ~ a + b", treatment="arm").fit(rows), "effects")
    assert estimate == pytest.approx(effect(np.ones(600)))
    assert error == pytest.approx(np.std(list(map(effect, rng.exponential(size=(900, 600))))), 0.1)


def test_lalondes_effect_is_the_published_one():
    assert outcome(example("job_training"), "effects")[0] == pytest.approx(1273.3, abs=0.1)


def test_a_population_gives_its_means_and_a_table_gives_its_targets(tmp_path):
    rows, people = sample(), sample(1000, 1).eval("a = a - 0.3")
    margin = people.groupby("g")["k"].sum()
    table = pd.DataFrame({"name": "g", "level": margin.index, "value": margin.to_numpy(float)})
    table.loc[3] = "a", None, np.average(people["a"], weights=people["k"])
    table.to_csv(tmp_path / "targets.csv", index=False)
    first = bm.Reweight("g + a", population=people, population_weights="k").fit(rows)
    second = bm.Reweight("g + a", moments=tmp_path / "targets.csv").fit(rows)
    np.testing.assert_allclose(first.weights(), second.weights(), rtol=1e-6)


def test_counts_are_repeated_rows():
    rows = sample()
    counted = bm.Reweight("y ~ a + b", moments=MEANS, weights="k").fit(rows)
    repeated = bm.Reweight("y ~ a + b", moments=MEANS).fit(rows.loc[rows.index.repeat(rows["k"])])
    np.testing.assert_allclose(counted.weights().repeat(rows["k"]), repeated.weights(), rtol=1e-6)
    assert outcome(counted)[1] == pytest.approx(outcome(repeated)[1], rel=0.06)


def test_capped_weights_have_the_most_entropy_that_the_cap_allows():
    rows = sample(40)
    x, cap = rows[["a", "b"]].to_numpy(), 2.2
    primal = optimize.minimize(
        lambda w: xlogy(w, w).sum(),
        np.ones(40),
        jac=lambda w: np.log(w) + 1,
        method="SLSQP",
        bounds=[(1e-9, cap)] * 40,
        constraints=optimize.LinearConstraint([np.ones(40), *x.T], [40, 0, 4], [40, 0, 4]),
        tol=1e-13,
    )
    found = bm.Reweight("a + b", moments=MEANS, cap=cap).fit(rows).weights()
    assert found.max() == pytest.approx(cap)
    np.testing.assert_allclose(found, primal.x, atol=1e-5)


def test_replicate_weights_meet_the_targets_and_give_the_same_error():
    rows = sample()
    fit = bm.Reweight("y ~ a + b", moments=MEANS, cluster="site").fit(rows)
    means = rows[["a", "b", "y"]].T.to_numpy() @ fit.replicate_weights(1000) / len(rows)
    np.testing.assert_allclose(means[:2].T, np.tile([0, 0.1], (1000, 1)), atol=1e-6)
    estimate, error = outcome(fit)
    assert np.sqrt(4 * np.mean((means[2] - estimate) ** 2)) == pytest.approx(error, rel=0.1)


def test_the_file_of_weights_keeps_the_rows_order_and_their_gaps(tmp_path):
    rows = sample()
    rows.loc[3, "a"] = rows.loc[5, "y"] = np.nan
    fit = bm.Reweight("y ~ a + b", moments=MEANS).fit(rows)
    fit.save(tmp_path / "fit.nc")
    done = cli("weights", tmp_path / "fit.nc", "-o", tmp_path / "w.csv", "--replicates", 5)
    assert done.returncode == 0, done.stderr
    found = pd.read_csv(tmp_path / "w.csv")
    assert found.filter(like="replicate").shape == (300, 5)
    assert list(np.flatnonzero(found["weight"].isna())) == [3]
    np.testing.assert_allclose(found["weight"], fit.weights())
    known = rows.dropna()
    assert outcome(fit)[0] == pytest.approx(np.average(known["y"], 0, found["weight"][known.index]))


def test_with_errors_the_classic_solution_minimizes_misfit_and_divergence():
    rows, covariance = sample(), np.array([[0.02, 0.01], [0.01, 0.03]])
    table = pd.DataFrame({"name": ["a", "b"], "B": covariance[1], "A": covariance[0]})
    x = rows[["a", "b"]].to_numpy()

    def objective(lam):
        gaps = (shares := softmax(x @ lam)) @ x - [0, 0.1]
        return gaps @ np.linalg.solve(covariance, gaps) / 2 + 20 * xlogy(shares, shares).sum()

    fit = bm.Reweight("y ~ a + b", moments=MEANS, errors=table, theta=20).fit(rows)
    assert fit.ok
    best = optimize.minimize(objective, np.zeros(2), tol=1e-10).x
    np.testing.assert_allclose(fit.summary()["map"], best, rtol=1e-4)
    assert fit.quantity("outcomes")["map"].item() == pytest.approx(
        softmax(x @ best) @ rows["y"], 1e-4
    )
    curve = fit.quantity("trade_off")
    assert curve["theta"][curve["is_fitted"]].item() == pytest.approx(20)
    assert curve["chi2_per_target"].is_monotonic_increasing


def test_questions_are_about_the_reweighted_rows():
    rows = sample()
    fit = bm.Reweight("y + g ~ a + b", moments=MEANS).fit(rows)
    weighed = rows.assign(w=fit.weights(), above=rows["y"] > 1)
    shares = weighed.groupby("g").apply(lambda own: np.average(own["above"], 0, own["w"]))
    np.testing.assert_allclose(fit.ask(expect="y > 1", by="g")["ml"], shares)


def test_poor_overlap_is_in_the_verdict():
    assert "overlap" not in example("schools_raked").verdict
    assert "overlap is poor" in bm.Reweight("y ~ a", moments={"a": 2.2}).fit(sample()).verdict


@pytest.mark.parametrize(
    ("formula", "keys", "words"),
    [
        ("a", {"moments": {"a": 9}}, r"target of a, 9, cannot be reached.* from -\d.* to \d"),
        ("a + I(a**2)", {"moments": {"a": 1, "I(a**2)": 0.5}}, "Together with the other targets"),
        ("a", {"moments": {"a": -1}, "cap": 1.5}, "no weight above 1.5 times"),
        ("g", {"moments": {"g": {"p": 1, "q": 1, "r": 1, "s": 1}}}, "nothing has the level 's'"),
        ("g", {"moments": {"g": {"p": 1, "q": 1}}}, "must list r"),
        ("a + b", {"moments": {"a": 0}}, "no mean for b"),
        ("a", {"moments": {"a": 0}, "cluster": "g"}, "degrees of freedom"),
        ("a", {"treatment": "g"}, "needs two labels"),
        ("a", {}, "one of `moments`"),
    ],
)
def test_what_cannot_be_met_is_refused_by_name(formula, keys, words):
    with pytest.raises(bm.InputError, match=words):
        bm.Reweight(f"y ~ {formula}", **keys).fit(sample())


def test_a_report_has_the_balance_and_the_true_mean_in_its_interval(tmp_path):
    fit = bm.Model.from_file(MODELS / "schools_raked.yaml").fit()
    assert fit.quantity("outcomes").eval("lower < 664.7 < upper").item()
    before = fit.quantity("target_balance").set_index("feature")["before"]
    assert before["score_1999"] == pytest.approx(data("schools")["score_1999"].mean())
    bm.report(fit, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(words in page for words in ("Balance", "Effective sample size", "The weights"))


def test_a_joint_margin_is_post_stratification():
    rows = sample()
    cells = rows["g"] + ":" + rows["h"]
    margin = dict(zip(sorted(set(cells)), [10, 20, 30, 15, 20, 5], strict=True))
    fit = bm.Reweight("y ~ g * h", moments={"g:h": margin}).fit(rows)
    np.testing.assert_allclose(
        fit.weights(), 3 * cells.map(margin) / cells.map(cells.value_counts())
    )


def test_a_mean_of_few_rows_or_no_events_gets_no_false_certainty():
    rows = sample().assign(event=0)
    fit = bm.Reweight("y + event ~ a + b", moments=MEANS).fit(rows)
    third, size = rows["y"].nlargest(3).min(), fit.quantity("effective_size")["after"].item()
    assert fit.ask(expect="y", where=f"y > {third}")["lower"].isna().all()
    upper = fit.quantity("outcomes")["upper"][1]
    assert upper == pytest.approx(stats.beta.ppf(0.95, 0.5, size + 0.5), rel=0.1)
    with pytest.raises(bm.InputError, match="One arm has only 2 clusters"):
        bm.Reweight("y ~ a", treatment="t", cluster="site").fit(rows.eval("t = site < 2"))


def test_replicate_weights_stay_positive_under_poor_overlap():
    weights, rows = example("job_training").replicate_weights(100), data("job_training")
    assert weights.min() >= 0
    ages = [
        own["age"].to_numpy() @ weights[own.index] / len(own) for _, own in rows.groupby("trained")
    ]
    np.testing.assert_allclose(*ages, rtol=1e-3)
