import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from conftest import POINT, data
from scipy import stats
from scipy.special import softmax

import bayes_maxent as bm


@pytest.fixture
def answers():
    return (data("verbal_aggression").iloc[:, :6] == "yes") * 1


def every_state(frame):
    return pd.DataFrame(
        itertools.product(*(sorted(set(c)) for _, c in frame.items())), columns=frame.columns
    )


@pytest.mark.parametrize(("coding", "low"), [("plus-minus", -1), ("zero-one", 0)])
def test_ml_matches_a_log_linear_model(answers, coding, low):
    cells = every_state(answers)
    counts = (
        answers.value_counts().reindex(pd.MultiIndex.from_frame(cells), fill_value=0).to_numpy()
    )
    s, (i, j) = np.where(cells, 1, low), np.triu_indices(6, 1)
    expected = sm.GLM(
        counts, sm.add_constant(np.hstack([s, s[:, i] * s[:, j]])), sm.families.Poisson()
    ).fit(tol=1e-12)
    fit = bm.Pairwise(coding=coding, sampler=POINT).fit(answers)
    np.testing.assert_allclose(
        fit.summary()[["ml", "ml_se"]],
        np.column_stack([expected.params, expected.bse])[1:],
        rtol=1e-4,
    )
    np.testing.assert_allclose(fit.predict(cells)["ml"], expected.mu / len(answers), rtol=1e-6)
    independent = sum(stats.entropy(c.value_counts()) for _, c in answers.items())
    joint = stats.entropy(expected.mu)
    np.testing.assert_allclose(
        fit.quantity("entropy")["ml"], [joint, independent - joint], rtol=1e-6
    )


@pytest.mark.parametrize("labels", [(-1, 1), ("no", "yes"), (False, True), (1, 2)])
def test_any_two_labels_give_the_same_fit(answers, labels):
    fit = bm.Pairwise(sampler=POINT).fit
    pd.testing.assert_frame_equal(
        fit(answers.map(lambda v: labels[v])).summary(), fit(answers).summary()
    )


def test_potts_is_in_the_zero_sum_gauge_and_matches_its_margins(rng):
    frame = pd.DataFrame(
        {
            "a": rng.choice(list("xyz"), 500),
            "b": rng.integers(4, size=500),
            "c": rng.integers(2, size=500),
        }
    )
    fit = bm.Pairwise(sampler=POINT).fit(frame)
    ml, cells = fit.summary()["ml"], fit.predict(every_state(frame))
    assert (
        abs(ml.filter(like="h[a=").sum())
        + abs(ml.filter(like="J[a=x,b=").sum())
        + abs(ml.filter(regex="a=.,c").sum())
        < 1e-9
    )
    np.testing.assert_allclose(
        cells.groupby(["a", "b"])["ml"].sum(), frame.groupby(["a", "b"]).size() / 500, rtol=1e-6
    )


def test_missing_ml_is_named_where_every_two_by_two_table_is_full(rng):
    allowed = np.array(
        [s for s in itertools.product((0, 1), repeat=3) if s not in ((0, 1, 0), (1, 0, 1))]
    )
    frame = pd.DataFrame(
        np.hstack([rng.choice(allowed, 400), rng.integers(2, size=(400, 2))]), columns=list("abcde")
    )
    assert bm.Pairwise(sampler=POINT).fit(frame).ml.diverging == ["J[a,b]", "J[a,c]", "J[b,c]"]
    frame["e"] &= frame["d"]
    assert "J[d,e]" in bm.Pairwise(sampler=POINT).fit(frame).ml.diverging


def test_tempered_pseudo_likelihood_is_about_as_wide_as_the_exact_posterior():
    exact, pseudo = (
        bm.Pairwise(likelihood=kind, prior={"family": "normal"}).fit(data("verbal_aggression"))
        for kind in ("exact", "pseudo")
    )
    assert (pseudo.summary()["sd"] / exact.summary()["sd"]).filter(
        like="J["
    ).median() == pytest.approx(1, abs=0.08)
    assert "pseudo-likelihood" in pseudo.text()
    assert pseudo.ml.log_likelihood is None
    with pytest.raises(bm.InputError, match="pseudo-likelihood"):
        bm.compare({"exact": exact, "pseudo": pseudo})


def test_a_large_network_takes_the_pseudo_likelihood_and_little_memory(rng):
    frame = pd.DataFrame(rng.integers(2, size=(600, 40))).add_prefix("v")
    tracemalloc.start()
    fit = bm.Pairwise(sampler=POINT).fit(frame)
    assert tracemalloc.get_traced_memory()[1] < 300e6
    tracemalloc.stop()
    assert "pseudo-likelihood" in fit.notices[0]
    assert fit.simulate(50).shape == (50, 40)


def test_the_horseshoe_finds_a_sparse_network():
    frame = bm.Pairwise(variables=list("abcdef")).simulate({"J[a,b]": 0.6, "J[c,d]": -0.6}, 600)
    edges = bm.Pairwise(prior={"family": "horseshoe"}).fit(frame).quantity("edges", threshold=0.2)
    found = edges[edges["p_exceeds"] > 0.5]
    assert list(zip(found["first"], found["second"], found["p_positive"], strict=True)) == [
        ("a", "b", 1),
        ("c", "d", 0),
    ]


def test_simulation_from_given_parameters():
    drawn = bm.Pairwise().simulate({"h[a]": 0.3, "J[a,b]": -0.5}, 40_000)
    a, b = np.array([[-1, -1, 1, 1], [-1, 1, -1, 1]])
    np.testing.assert_allclose(
        drawn.value_counts(normalize=True).sort_index(), softmax(0.3 * a - 0.5 * a * b), atol=0.01
    )


def test_multi_information_of_independent_data_is_not_inflated(rng):
    fit = bm.Pairwise().fit(pd.DataFrame(rng.integers(2, size=(500, 10))).add_prefix("v"))
    row = fit.quantity("entropy").iloc[1]
    assert row["ml"] > 0.02  # noise alone gives 45 / 1000
    assert row["lower"] == 0


def test_a_continuous_column_is_refused_by_name(answers, rng):
    with pytest.raises(bm.InputError, match="'age' is continuous"):
        bm.Pairwise().fit(answers.assign(age=rng.integers(18, 80, len(answers))))


@pytest.mark.parametrize(("coding", "low"), [("plus-minus", -1), ("zero-one", 0)])
def test_item_edges_recover_a_linear_by_linear_association(coding, low):
    states = pd.DataFrame(itertools.product([1, 2, 3, 5], [1, 2, 3], [0, 1]), columns=list("abc"))
    a, b, c = (low + (1 - low) * (states - states.min()) / np.ptp(states, axis=0)).to_numpy().T
    counts = np.rint(1e9 * np.exp(0.7 * a * b - 0.4 * b * c + 0.3 * a**2))
    fit = bm.Pairwise(weights="n", coding=coding, sampler=POINT).fit(states.assign(n=counts))
    np.testing.assert_allclose(fit.quantity("item_edges")["ml"], [0.7, 0, -0.4], atol=1e-6)
    named = states.assign(n=counts, b=states["b"].map({1: "red", 2: "green", 3: "blue"}))
    assert "item_edges" not in bm.Pairwise(weights="n", sampler=POINT).fit(named).quantities
    with pytest.raises(bm.InputError, match="no option 'limit'"):
        fit.quantity("edges", limit=1)


def test_the_fields_of_a_sparse_network_are_not_biased(rng):
    model, gaps = bm.Pairwise(), []
    for _ in range(4):
        frame = pd.DataFrame(1 * (rng.random((1000, 10)) < 0.05)).add_prefix("v")
        fields = model.fit(frame).summary().filter(like="h[", axis=0)
        gaps.append((fields["mean"] - np.arctanh(-0.9)) / fields["sd"])
    assert abs(np.mean(gaps)) < 0.8
