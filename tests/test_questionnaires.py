"""Ordinal items, blank answers, evidence for edges, centrality and groups."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from conftest import POINT, data
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, stats
from scipy.special import log_softmax, logsumexp

import bayes_maxent as bm
from bayes_maxent.families.network.evidence import Evidence

WORDS = ["never", "sometimes", "often"]


def ordinal(**keys):
    return bm.Pairwise(couplings="ordinal", **keys)


@pytest.fixture
def items():
    """Of six, three and two levels."""
    rows = data("personality")[["N1", "N2", "N3", "N4"]].dropna().head(600) - 1
    return rows.assign(N2=rows["N2"] // 2, N3=rows["N3"] // 2, N4=rows["N4"] // 3).astype(int)


def table_of(items):
    """Every state, and its features: the thresholds' indicators, then the scores' products."""
    states = np.array(list(itertools.product(*(range(top + 1) for top in items.max().astype(int)))))
    levels = [own == k for own in states.T for k in range(1, own.max() + 1)]
    products = [a * b for a, b in itertools.combinations(states.T, 2)]
    return states, np.column_stack(levels + products).astype(float)


def agreeing(rows, states):
    given = rows.to_numpy(float)[:, None]
    return ((given == states) | np.isnan(given)).all(axis=2)


def with_blanks(items, rng, share=0.3):
    """Only after a high first answer, so complete rows would mislead."""
    is_blank = (rng.random(items.shape) < share) & (items.iloc[:, :1].to_numpy() > 1)
    return items.mask(is_blank & (items.columns != items.columns[0]))


def test_an_ordinal_network_is_a_linear_by_linear_model(items):
    states, features = table_of(items)
    counts = agreeing(items, states).sum(axis=0)
    expected = sm.GLM(counts, sm.add_constant(features), sm.families.Poisson()).fit(tol=1e-12)
    summary = ordinal(sampler=POINT).fit(items).summary()
    assert list(summary.index[[0, 9, 10]]) == ["h[N1=1]", "h[N4]", "J[N1,N2]"]
    np.testing.assert_allclose(
        summary[["ml", "ml_se"]], np.column_stack([expected.params, expected.bse])[1:], rtol=1e-4
    )


def test_the_pseudo_likelihood_of_ordinal_items_has_its_maximum(items):
    states, features = table_of(items)
    counts = agreeing(items, states).sum(axis=0).reshape(items.max() + 1)

    def loss(lam):
        energies = (features @ lam).reshape(counts.shape)
        return -sum((counts * log_softmax(energies, axis=axis)).sum() for axis in range(4))

    found = ordinal(likelihood="pseudo", sampler=POINT).fit(items).summary()["ml"]
    assert loss(found) == pytest.approx(optimize.minimize(loss, found + 0.1).fun, abs=1e-4)


def test_labels_take_their_order_from_the_model_or_the_column(items):
    words = items.assign(**{name: np.array(WORDS)[items[name]] for name in ("N2", "N3")})
    ordered = words.astype(dict.fromkeys(["N2", "N3"], pd.CategoricalDtype(WORDS, ordered=True)))
    expected = ordinal(sampler=POINT).fit(items).summary()["ml"]
    for model, rows in (({"order": WORDS}, words), ({}, ordered), ({}, 10 * items + 5)):
        found = ordinal(**model, sampler=POINT).fit(rows).summary()["ml"]
        np.testing.assert_allclose(found, expected, rtol=1e-6)
    with pytest.raises(bm.InputError, match="labels of 'N2' have no order"):
        ordinal().fit(words)
    with pytest.raises(bm.InputError, match="`order` lacks 'often' of 'N2'"):
        ordinal(order=WORDS[:2]).fit(words)
    assert "couplings: ordinal" in bm.Pairwise(sampler=POINT).fit(items).text()


@pytest.mark.parametrize("most_listed", [128, 3])
def test_blanks_are_summed_over(items, rng, monkeypatch, most_listed):
    monkeypatch.setattr("bayes_maxent.likelihoods.blanks.MOST_LISTED", most_listed)
    rows, (states, features) = with_blanks(items, rng), table_of(items)
    fit, matches = ordinal(sampler=POINT).fit(rows), agreeing(rows, states)

    def pointwise(lam):
        return logsumexp(log_softmax(features @ lam), b=matches, axis=1)

    summary = fit.summary()
    lam, units = summary["ml"].to_numpy(), fit.family.units()
    assert fit.family.n == 600
    assert f"Blank answers ({rows.isna().sum(axis=None)}," in fit.text()
    assert fit.ml.log_likelihood == pytest.approx(pointwise(lam).sum())
    np.testing.assert_allclose(
        units.log_likelihood(lam[None])(np.arange(600))[:, 0], pointwise(lam)
    )
    assert np.abs(optimize.approx_fprime(lam, lambda own: pointwise(own).sum())).max() < 0.01
    curvature = sm.tools.numdiff.approx_hess(lam, lambda own: pointwise(own).sum())
    np.testing.assert_allclose(summary["ml_se"], np.diag(np.linalg.inv(-curvature)) ** 0.5, 1e-2)
    dropped = ordinal(incomplete="drop", sampler=POINT).fit(rows)
    assert dropped.family.n == len(rows.dropna())


def test_imputation_gives_about_what_summing_gives(rng):
    lam = {f"J[{a},{b}]": 0.25 for a, b in itertools.pairwise("abcdef")}
    rows = (bm.Pairwise().simulate(lam, 3000).astype(int) + 1).pipe(with_blanks, rng, 0.6)
    exact = bm.Pairwise(sampler=POINT).fit(rows).summary().filter(like="J[", axis=0)
    fit = bm.Pairwise(likelihood="pseudo").fit(rows)
    found = fit.summary().loc[exact.index]
    assert "imputed" in fit.text()
    for estimate, error in (("ml", "ml_se"), ("mean", "sd")):
        assert ((found[estimate] - exact["ml"]) / exact["ml_se"]).abs().max() < 0.6
        assert (found[error] / exact["ml_se"]).between(0.85, 1.15).all()


def test_predict_fills_blanks_in(items, rng, monkeypatch):
    fit, (states, features) = ordinal(sampler=POINT).fit(items), table_of(items)
    rows = items.head(30).mask(rng.random((30, 4)) < 0.5)
    masses = agreeing(rows, states) * np.exp(features @ fit.summary()["ml"].to_numpy())
    expected = masses @ (states[:, 1] == 2) / masses.sum(axis=1)
    np.testing.assert_allclose(fit.predict(rows, blanks=True)["ml[N2=2]"], expected, atol=1e-9)
    monkeypatch.setattr("bayes_maxent.families.network.filling.sizes_of", lambda *_: [np.inf] * 30)
    np.testing.assert_allclose(fit.predict(rows, blanks=True)["ml[N2=2]"], expected, atol=0.06)


@given(st.floats(-4, 4), st.floats(0.02, 0.3))
def test_an_edges_probability_is_bayes_rule(z, error):
    x = np.linspace(-3, 3, 20_001)
    slab = sum(
        stats.norm.pdf(x, sign * 0.2 * offset, 0.2 * (1 - offset**2) ** 0.5) / 4
        for sign, offset in itertools.product((-1, 1), (0.75, 0.95))
    )
    real = 0.3 * integrate.simpson(slab * stats.norm.pdf(z * error, x, error), x=x)
    null = 0.7 * stats.norm.pdf(z * error, 0, error)
    found = Evidence(np.array([z * error]), np.array([error]), np.ones(1), 0.3, 0.2).table()
    assert found["probability"].item() == pytest.approx(real / (real + null), rel=1e-4)
    assert found["bayes_factor"].item() == pytest.approx(real / 0.3 / (null / 0.7), rel=1e-4)


def test_a_sparse_network_has_its_edges_sorted_and_no_inflated_strength():
    lam = {"J[a,b]": 0.4, "J[a,c]": -0.4, "J[d,e]": 0.3}
    fit = bm.Pairwise().fit(bm.Pairwise(variables=list("abcdefghij")).simulate(lam, 1000))
    edges = fit.quantity("edge_evidence")
    present = edges[edges["edge"] == "present"]
    assert [f"J[{a},{b}]" for a, b in present[["first", "second"]].to_numpy()] == list(lam)
    assert (edges["edge"] == "absent").sum() > 35
    assert (fit.quantity("edge_evidence", inclusion=0.9)["edge"] == "absent").sum() < 35
    strength, influence = (
        own for _, own in fit.quantity("centrality").groupby("measure", sort=False)
    )
    np.testing.assert_allclose(strength["mean"], [0.8, 0.4, 0.4, 0.3, 0.3, *[0] * 5], atol=0.12)
    assert strength["ml"].tail(5).mean() > 0.15 > 5 * strength["mean"].tail(5).mean()
    assert strength["p_highest"].iloc[0] > 0.99
    assert influence["mean"].iloc[2] == pytest.approx(-0.4, abs=0.25)
    ranks = fit.quantity("outranking").set_index(["measure", "first", "second"])["probability"]
    assert ranks["strength", "a", "b"] > 0.99 > 0.01 > ranks["expected influence", "c", "d"]


def test_groups_are_fitted_as_they_would_be_alone(items, rng, tmp_path):
    rows = with_blanks(items, rng).assign(group=rng.choice(list("xyz"), len(items)))
    ordinal(by="group", sampler=POINT).fit(rows).save(tmp_path / "fit.nc")
    fit = bm.load(tmp_path / "fit.nc")
    alone = {
        name: ordinal(variables=list(items), sampler=POINT).fit(own)
        for name, own in rows.groupby("group")
    }
    ml = {name: own.summary()["ml"] for name, own in alone.items()}
    np.testing.assert_allclose(fit.summary()["ml"], pd.concat(ml), atol=1e-4)
    gaps = fit.quantity("edge_differences").query("group == 'z' and against == 'y'")
    np.testing.assert_allclose(gaps["ml"], (ml["z"] - ml["y"]).filter(like="J["), atol=1e-4)
    logs = fit.family.units().log_likelihood(fit.summary()["ml"].to_numpy()[None])(np.arange(600))
    assert logs.sum() == pytest.approx(sum(own.ml.log_likelihood for own in alone.values()))
    own = rows["group"] == "y"
    np.testing.assert_allclose(
        fit.predict(rows, blanks=True)["ml[N3=0]"][own],
        alone["y"].predict(rows[own], blanks=True)["ml[N3=0]"],
        atol=1e-4,
    )


def test_a_stronger_group_is_found_and_reported(tmp_path):
    rows = [
        bm.Pairwise().simulate({"J[a,b]": size, "J[b,c]": -size, "J[c,d]": 0.3}, n).assign(g=name)
        for name, size, n in (("calm", 0.2, 2000), ("tense", 0.6, 600))
    ]
    fit = bm.Pairwise(by="g", likelihood="pseudo").fit(pd.concat(rows))
    overall = fit.quantity("overall_strength")
    np.testing.assert_allclose(overall["mean"], [0.7, 1.5, 0.8], atol=0.2)
    assert overall["p_positive"].iloc[-1] == 1
    bm.report(fit, tmp_path / "report.html")
    assert "Between groups tense and calm" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_likelihood_is_chosen_by_its_cost(rng):
    rows = pd.DataFrame(rng.integers(5, size=(400, 10))).add_prefix("q")
    assert bm.Pairwise()._prepare(rows).family.sampled_by == "pseudo"
    assert ordinal()._prepare(rows).family.sampled_by == "exact"
    table = data("personality").drop(columns="gender").dropna()
    assert bm.Pairwise()._prepare(table).problem.likelihood.size == 7625


@pytest.mark.parametrize("seed", range(3))
def test_imputation_holds_with_strong_edges_and_many_blanks(seed):
    rows = data("personality")[["N1", "N2", "N3", "N4"]].head(400)
    rows = rows.mask(np.random.default_rng(seed).random(rows.shape) < 0.35)
    exact, imputed = (
        ordinal(likelihood=kind, sampler=POINT).fit(rows).summary().filter(like="J[", axis=0)
        for kind in ("exact", "pseudo")
    )
    assert ((imputed["ml"] - exact["ml"]) / exact["ml_se"]).abs().max() < 1.2
    assert (imputed["ml_se"] / exact["ml_se"]).between(0.7, 1.6).all()


def test_what_imputation_cannot_carry_is_refused(items, rng):
    split = items.assign(N2=items["N2"][:300], N3=items["N3"][300:])
    with pytest.raises(bm.InputError, match=r"Only 0% of the rows .* both N2 and N3"):
        ordinal(likelihood="pseudo").fit(split)
    clustered = with_blanks(items, rng, 0.5).assign(site=np.arange(600) % 40)
    with pytest.raises(bm.InputError, match="does not know the clusters"):
        ordinal(likelihood="pseudo", cluster="site").fit(clustered)
    with pytest.raises(bm.InputError, match=r"`missing: \[9\]`"):
        ordinal().fit(with_blanks(items, rng).fillna(9))
