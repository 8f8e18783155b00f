"""Offsets, counts, layouts of choices, and priors on single terms."""

import inspect

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from conftest import DIE, POINT, assert_posterior, data, example, grid_moments
from scipy import optimize, stats
from scipy.special import expit, log_expit, log_softmax

import bayes_maxent as bm
from bayes_maxent.spec import SPECS


def test_an_offset_is_statsmodels_in_the_fit_the_predictions_and_the_effects(wells):
    offset, y = 30 - wells.distance / 100, wells.switch == "yes"
    expected = sm.Logit(y, sm.add_constant(wells.arsenic), offset=offset).fit([-30, 0], disp=0)
    fit = bm.Logistic("switch ~ arsenic + offset(30 - distance / 100)", sampler=POINT).fit(wells)
    np.testing.assert_allclose(fit.summary()["ml"], expected.params, rtol=1e-6)
    np.testing.assert_allclose(fit.summary()["map"], expected.params, atol=expected.bse.min() / 20)
    shares = fit.predict(wells)["ml"]
    np.testing.assert_allclose(shares, expected.predict(), rtol=1e-6)
    slope = fit.quantity("marginal_effects", variables="distance")["ml"].item()
    assert slope == pytest.approx(-(shares * (1 - shares)).mean() / 100)


def test_an_offset_is_a_base_measure_and_a_fixed_coefficient():
    keys = {"support": DIE, "moments": {"face": 4}, "n": 20, "sampler": POINT}
    faces = pd.DataFrame({"face": range(1, 7)})
    based, shifted = (
        bm.Maxent("face", base="face", **keys),
        bm.Maxent("face + offset(log(face))", **keys),
    )
    pd.testing.assert_frame_equal(based.fit().predict(faces), shifted.fit().predict(faces))
    for constructor, formula, table, own in (
        (bm.Choice, "chosen ~ cost + {}", data("travel_mode"), {"group": "traveller"}),
        (
            bm.Presence,
            "presence ~ h_dem + {}",
            data("bradypus").rename(columns={"pre6190_ann": "wait"}),
            {"features": "linear"},
        ),
    ):
        free = constructor(formula.format("wait"), sampler=POINT, **own).fit(table)
        term = f"offset({free.summary().loc['wait', 'ml']} * wait)"
        fixed = constructor(formula.format(term), sampler=POINT, **own).fit(table)
        np.testing.assert_allclose(fixed.predict(table)["ml"], free.predict(table)["ml"], rtol=1e-4)


@pytest.mark.parametrize("outcome", ["cbind(dead, alive)", "cbind(dead, n - dead)"])
def test_counts_of_two_outcomes_are_statsmodels_binomial(outcome):
    table = pd.DataFrame({"dose": range(6), "dead": [0, 4, 9, 13, 18, 20], "n": 20})
    table["alive"] = table.n - table.dead
    expected = sm.GLM(
        table[["dead", "alive"]], sm.add_constant(table.dose), sm.families.Binomial()
    ).fit()
    model = bm.Logistic(f"{outcome} ~ dose", sampler=POINT)
    fit = model.fit(pd.concat([table, table[:1].assign(dead=np.nan)]))
    np.testing.assert_allclose(
        fit.summary()[["ml", "ml_se"]].T, [expected.params, expected.bse], rtol=1e-4
    )
    np.testing.assert_allclose(fit.predict(table)["ml"], expected.predict(), rtol=1e-5)
    assert (fit.to_dict()["n"], fit.notices[0][:18]) == (120, "1 row was left out")
    refitted = model.fit(fit.simulate(20_000)).summary()
    assert ((refitted["ml"] - fit.summary()["map"]).abs() < 4 * refitted["ml_se"]).all()
    with pytest.raises(bm.InputError, match="row 2, and a count cannot be negative"):
        model.fit(table.assign(n=[20, 20, 1, 20, 20, 20], alive=[1, 1, -1, 1, 1, 1]))


@pytest.fixture
def trips(rng):
    table = data("travel_mode")
    table["on"] = np.maximum(table.chosen, rng.random(len(table)) < 0.8)
    return table.assign(
        cost=table.cost.where(table.on == 1), family=table.traveller // 7, trip=table.traveller % 7
    )


def choice(formula="chosen ~ mode + cost + income:mode", **keys):
    return bm.Choice(formula, sampler=POINT, **keys)


def test_what_is_not_on_offer_is_as_if_it_had_no_row(trips):
    expected = choice(group="traveller").fit(trips[trips.on == 1])
    fit = choice(group=["family", "trip"], available="on").fit(trips)
    pd.testing.assert_frame_equal(fit.summary(), expected.summary())
    shares = expected.predict(trips[trips.on == 1])["ml"].reindex(trips.index, fill_value=0)
    np.testing.assert_allclose(fit.predict(trips)["ml"], shares)
    with pytest.raises(bm.InputError, match="that alternative was chosen"):
        choice(group="traveller", available="on").fit(trips.assign(on=1 - trips.chosen))


@pytest.mark.parametrize("spelling", ["{0}_{1}", "{1}.{0}"])
def test_the_wide_layout_equals_the_long_one(trips, spelling):
    wide = trips.pivot(index=["traveller", "income"], columns="mode", values=["cost", "on"])
    wide = wide.set_axis([spelling.format(*pair) for pair in wide.columns], axis=1).reset_index()
    wide["took"], modes = trips["mode"][trips.chosen == 1].to_numpy(), sorted(set(trips["mode"]))
    model = choice(
        "took ~ alternative + cost + income:alternative", alternatives=modes, available="on"
    )
    fit, expected = model.fit(wide), choice(group="traveller", available="on").fit(trips)
    np.testing.assert_allclose(fit.summary()["map"], expected.summary()["map"])
    shares = expected.predict(trips).pivot(index="traveller", columns="mode", values="ml")
    np.testing.assert_allclose(fit.predict(wide)[[f"ml[{k}]" for k in modes]], shares)
    refitted = model.fit(fit.simulate(20_000)).summary()
    assert ((refitted["ml"] - fit.summary()["map"]).abs() < 4 * refitted["ml_se"]).all()
    with pytest.raises(bm.InputError, match="no 'cost' for bus"):
        model.fit(wide.drop(columns=spelling.format("cost", "bus")))
    with pytest.raises(bm.InputError, match=r"'boat' .* not among the `alternatives`"):
        model.fit(wide.assign(took="boat"))


def test_a_blank_feature_is_the_stated_number_but_a_blank_outcome_is_missing(wells, tmp_path):
    wells["switch"] = 1.0 * (wells.switch == "yes")
    blanked = wells.assign(
        education=wells.education.replace(0, np.nan), switch=wells.switch.where(wells.index > 0)
    )
    blanked.to_csv(tmp_path / "wells.csv")
    expected = bm.Logistic("switch ~ education", sampler=POINT).fit(wells[1:])
    for source in (blanked, tmp_path / "wells.csv"):
        fit = bm.Logistic("switch ~ education", blank=0, sampler=POINT).fit(source)
        pd.testing.assert_frame_equal(fit.summary(), expected.summary())
        np.testing.assert_allclose(fit.predict(source)["ml"], expected.predict(wells)["ml"])


@pytest.mark.parametrize(
    ("family", "prior"),
    [
        ("normal", stats.norm(0.8, 0.1)),
        ("laplace", stats.laplace(0.8, 0.1)),
        ("student-t", stats.t(4, 0.8, 0.1)),
    ],
)
def test_a_prior_on_one_coefficient_matches_quadrature(family, prior, wells):
    table = wells.head(150)
    x, signs = table.arsenic.to_numpy(), np.where(table.switch == "yes", 1, -1)

    def log_posterior(lam):
        rest = -(((lam[:, 0] + lam[:, 1] * x.mean()) / 10) ** 2) / 2
        return (
            log_expit((lam[:, :1] + lam[:, 1:] * x) * signs).sum(axis=1)
            + prior.logpdf(lam[:, 1])
            + rest
        )

    stated = {"arsenic": {"family": family, "mean": 0.8, "scale": 0.1}}
    fit = bm.Logistic("switch ~ arsenic", prior={"family": "normal"}, priors=stated).fit(table)
    assert_posterior(
        fit, *grid_moments(log_posterior, np.linspace(-3, 3, 300), np.linspace(-0.6, 2, 400))
    )
    mode = optimize.minimize(
        lambda lam: -log_posterior(lam[None])[0], [0, 0.7], method="Nelder-Mead", tol=1e-9
    )
    np.testing.assert_allclose(fit.summary()["map"], mode.x, atol=1e-3)


def test_priors_go_by_term_class_or_coefficient_and_the_narrowest_wins():
    tight = {"island": 1, "Gentoo:island": 2, "Gentoo:island[T.Dream]": 3, "I(body_mass_g^2)": 0}
    priors = {name: {"mean": mean, "scale": 1e-12} for name, mean in tight.items()}
    model = bm.Logistic("species ~ island + I(body_mass_g**2)", priors=priors, sampler=POINT)
    found = model.fit(data("penguins")).summary()["map"]
    np.testing.assert_allclose(
        found[~found.index.str.contains("Intercept")], [1, 1, 0, 3, 2, 0], atol=1e-6
    )
    network = bm.Pairwise(priors={"J": {"mean": 0.2, "scale": 1e-6}}, sampler=POINT)
    np.testing.assert_allclose(
        network.fit(data("verbal_aggression")).summary()["map"].filter(like="J["), 0.2, 1e-6
    )
    with pytest.raises(bm.InputError, match="Did you mean 'island'"):
        bm.Logistic("species ~ island", priors={"iland": {"scale": 1}}).fit(data("penguins"))


STATED = [
    {"prior": {"scale": 0.3}},
    {"prior": {"scale": 0.3, "autoscale": False}},
    {"priors": {name: {"scale": 0.2} for name in "abc"}},
]


@pytest.mark.parametrize("keys", STATED)
@pytest.mark.parametrize("kind", ["logistic", "choice", "maxent", "presence"])
def test_under_a_stated_prior_collinear_terms_stay_and_their_order_does_not_matter(kind, keys, rng):
    table = pd.DataFrame(rng.integers(4, size=(90, 3)), columns=["a", "b", "d"])
    table = table.assign(
        c=table.a + table.b,
        set=table.index // 3,
        y=np.eye(3, dtype=int)[rng.integers(3, size=30)].ravel(),
    )
    constructor, outcome, own = {
        "logistic": (bm.Logistic, "y ~", {}),
        "choice": (bm.Choice, "y ~", {"group": "set"}),
        "maxent": (bm.Maxent, "", {"support": table[list("abcd")].drop_duplicates()}),
        "presence": (bm.Presence, "y ~", {"features": "linear"}),
    }[kind]
    one, other, reduced = (
        constructor(f"{outcome} {terms}", sampler=POINT, **own, **stated).fit(table)
        for terms, stated in (("a + b + c + d", keys), ("d + c + b + a", keys), ("a + b + d", {}))
    )
    np.testing.assert_allclose(one.predict(table)["map"], other.predict(table)["map"], rtol=1e-5)
    assert one.summary().loc[list("abc"), "ml"].isna().all()
    assert any("ML is not unique for a, b, c" in notice for notice in one.notices)
    assert one.ml.log_likelihood == pytest.approx(reduced.ml.log_likelihood)
    np.testing.assert_allclose(
        *(fit.summary().loc["d", ["ml", "ml_se"]].astype(float) for fit in (one, reduced)), 1e-4
    )


def test_collinear_constraints_get_the_penalized_weights():
    table = pd.DataFrame(
        {"input": [0, 0, 1, 1], "n": [4, 16, 5, 9], "mark": [1, 0, 1, 0], "faith": [0, 1, 0, 1]}
    )
    prior = {"scale": 1, "autoscale": False}
    fit = bm.Choice("n ~ mark + faith", group="input", prior=prior).fit(table)

    def log_posterior(lam):
        return log_softmax(lam, axis=1) @ [9, 25] - (lam**2).sum(axis=1) / 2

    assert_posterior(fit, *grid_moments(log_posterior, *[np.linspace(-5, 5, 300)] * 2))


def test_under_a_learned_scale_the_map_is_the_mode_given_the_scales_marginal_estimate(rng):
    x = rng.normal(size=(400, 6))
    y = rng.random(400) < expit(x @ rng.normal(0, 0.4, 6))
    prior = {"family": "learned", "autoscale": False}
    fit = bm.Logistic("y ~ 0 + .", prior=prior, sampler=POINT).fit(
        pd.DataFrame(x).add_prefix("x").assign(y=y)
    )
    ml = sm.Logit(y, x).fit(disp=0)
    taus = np.exp(np.linspace(-4, 1, 500))
    evidence = [
        stats.multivariate_normal(cov=ml.cov_params() + t**2 * np.eye(6)).logpdf(ml.params)
        for t in taus
    ]
    tau = taus[np.argmax(evidence - taus**2 / 2 + np.log(taus))]
    mode = optimize.minimize(lambda b: b @ b / 2 / tau**2 - ml.model.loglike(b), ml.params).x
    assert np.abs(fit.summary()["map"] - mode).max() < 0.15 * np.abs(ml.params - mode).max()
    assert "given the prior's learned scale" in fit.notices[0]


def test_the_horseshoes_point_estimate_lies_near_its_posterior_mean(rng):
    table = pd.DataFrame(rng.normal(size=(300, 20))).add_prefix("x")
    table["y"] = rng.random(300) < expit(1.5 * table.x0 - table.x1)
    summary = bm.Logistic("y ~ .", prior={"family": "horseshoe"}).fit(table).summary()
    assert ((summary["map"] - summary["mean"]).abs() < 0.4 * summary["sd"]).all()
    assert example("bradypus").summary()["map"].notna().all()


def test_a_notebook_can_show_every_public_signature():
    public = [getattr(bm, name) for name in bm.__all__]
    methods = [own for one in public for _, own in inspect.getmembers(one, inspect.isfunction)]
    for function in [*filter(inspect.isfunction, public), *methods]:
        assert str(inspect.signature(function)).startswith("(")


@pytest.mark.parametrize("name", ["Maxent", "Logistic", "Choice", "Presence", "Pairwise"])
def test_a_constructor_lists_and_explains_every_key_of_its_model(name):
    constructor, fields = getattr(bm, name), dict(SPECS[name.lower()].model_fields)
    del fields["model"]
    parameters = inspect.signature(constructor).parameters
    assert parameters.keys() == fields.keys()
    for key, parameter in parameters.items():
        assert f"{key}: " in constructor.__doc__
        assert parameter.default in (None, (), parameter.empty, fields[key].default)
    with pytest.raises(bm.InputError, match="unknown key 'model'"):
        constructor(model="choice")


@pytest.mark.parametrize("family", ["normal", "student-t", "learned"])
def test_a_sum_before_its_parts_is_as_collinear_as_one_after_them(family, wells):
    fits = [
        bm.Logistic(f"switch ~ {terms}", prior={"family": family}, sampler=POINT).fit(wells)
        for terms in (
            "I(arsenic + distance) + arsenic + distance",
            "arsenic + distance + I(arsenic + distance)",
        )
    ]
    first, second = (fit.summary()[["ml", "map"]].sort_index() for fit in fits)
    pd.testing.assert_frame_equal(first, second, atol=1e-5)
    assert first.abs().max().max() < 1


def test_wide_choices_name_a_column_that_blank_stands_for_and_ignore_what_is_not_on_offer(rng):
    wide = pd.DataFrame(rng.uniform(1, 9, (80, 2)), columns=["cost_bus", "cost_car"])
    wide = wide.assign(open_car=np.arange(80) % 4 > 0, mode=rng.choice(["walk", "bus"], 80))
    wide.loc[~wide["open_car"], "cost_car"] = 9999
    keys = {"alternatives": ["walk", "bus", "car"], "available": "open", "blank": 0}
    fit = bm.Choice("mode ~ cost", sampler=POINT, **keys).fit(wide)
    assert "cost is taken as 0 for walk: no column" in fit.notices
    assert fit.features(wide)["cost"].tolist()[:3] == [0, wide["cost_bus"][0], 9999]
