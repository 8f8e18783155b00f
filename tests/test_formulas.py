"""Formulas mean what they look like, and a row's prediction is its own."""

import formulaic
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from conftest import POINT, data
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline

import bayes_maxent as bm
from bayes_maxent.terms.design import Design

AWKWARD = [
    "CD4+",
    "CD4-",
    "body.mass",
    "body_mass",
    "class",
    "log",
    "TRUE",
    "2 é",
    "a:b",
    "_0",
    "c",
]


def table(seed=0, n=150):
    rng = np.random.default_rng(seed)
    numbers = {name: rng.uniform(0.5, 4, n) for name in "xz"}
    labels = {"g": rng.choice(list("abc"), n), "h": rng.choice(list("uv"), n)}
    frame = pd.DataFrame(numbers | labels | {"k": rng.integers(3, size=n)})
    return frame.assign(y=rng.integers(2, size=n)).astype({"g": "category", "h": "category"})


def features(formula, rows):
    design = Design.learn(formula, rows)
    return pd.DataFrame(design.matrix(rows), columns=design.names)


factors = st.sampled_from(
    ["x", "z", "g", "h", "C(k)", "C(g, Sum())", "poly(x, 2)", "bs(z, df=4)", "I(x > 2)", "log(z)"]
)
terms = st.builds(
    str.join,
    st.sampled_from([":", "*", "/"]),
    st.lists(factors, min_size=1, max_size=3, unique=True),
)


@settings(max_examples=60)
@given(st.lists(terms, min_size=1, max_size=3), st.sampled_from(["", "0 + ", "(x + g + h)**2 + "]))
def test_the_features_and_their_names_are_formulaics(chosen, start):
    formula, rows = start + " + ".join(chosen), table()
    expected = pd.DataFrame(formulaic.model_matrix(formula, rows)).astype(float)
    pd.testing.assert_frame_equal(features(formula, rows), expected)


def expressions(names):
    columns = st.sampled_from([f"`{name}`" for name in names])
    return st.recursive(
        columns,
        lambda inner: (
            st.builds("{}({})".format, st.sampled_from(["center", "scale", "tanh", "-"]), inner)
            | st.builds("({} {} {})".format, inner, st.sampled_from(["+", "*", ">", "-"]), inner)
            | st.builds("({0} * {0})".format, inner)
        ),
        max_leaves=4,
    )


@st.composite
def awkward_models(draw):
    names = draw(st.lists(st.sampled_from(AWKWARD), min_size=3, max_size=5, unique=True))
    label, *numbers = names
    bases = st.builds(
        str.format,
        st.sampled_from(["poly({}, 2)", "bs({}, df=4)", "ns({}, df=2)", "cr({}, df=3)"]),
        st.sampled_from([f"{f}(`{name}`)" for name in numbers for f in ("", "scale")]),
    )
    single = st.builds("I({})".format, expressions(numbers)) | bases
    crossed = st.builds(
        f"{{}}:{draw(st.sampled_from(['`{}`', 'C(`{}`)'])).format(label)}".format, single
    )
    return label, numbers, " + ".join(draw(st.lists(single | crossed, min_size=1, max_size=3)))


@pytest.mark.filterwarnings("ignore:In .* far outside")
@settings(max_examples=40)
@given(awkward_models(), st.integers(0, 10**6))
def test_a_prediction_depends_on_no_other_row_and_survives_saving(tmp_path_factory, model, seed):
    (label, numbers, formula), rng = model, np.random.default_rng(seed)
    rows = pd.DataFrame({name: rng.normal(i, 1 + i, 80) for i, name in enumerate(numbers)})
    rows = rows.assign(**{label: rng.choice(list("pqr"), 80), "y": rng.integers(2, size=80)})
    fit = bm.Logistic(f"y ~ {formula}", sampler=POINT).fit(rows)
    fit.save(path := tmp_path_factory.mktemp("fits") / "fit.nc")
    whole, some = fit.predict(rows)["map"], rng.choice(80, 3, replace=False)
    assert whole.notna().all()
    for predictor, places in ((fit, some), (bm.load(path), some[:1])):
        np.testing.assert_allclose(predictor.predict(rows.iloc[places])["map"], whole[places], 1e-9)
    plain = {name: f"v{i}" for i, name in enumerate([label, *numbers])}
    for name, other in plain.items():
        formula = formula.replace(f"`{name}`", other)
    rows = rows.rename(columns=plain)
    renamed = bm.Logistic(f"y ~ {formula}", sampler=POINT).fit(rows)
    np.testing.assert_allclose(renamed.predict(rows)["map"], whole, 1e-6)


MEANINGS = {
    "I((x > 2) + (z > 2))": lambda r: 1 * (r.x > 2) + (r.z > 2),
    "I((x > 2) - (z > 2))": lambda r: 1 * (r.x > 2) - (r.z > 2),
    "I(-(x > 2))": lambda r: -1 * (r.x > 2),
    "I(center(x) * center(x))": lambda r: (r.x - r.x.mean()) ** 2,
    "I(-x^2 + 1)": lambda r: 1 - r.x**2,
    "I(x > 2 & z < 3 | k == 0)": lambda r: (r.x > 2) & (r.z < 3) | (r.k == 0),
    "I(!x > 2)": lambda r: r.x <= 2,
    "I((x > 2) == TRUE)": lambda r: r.x > 2,
    "I(g %in% c('a', 'c'))": lambda r: r.g != "b",
    "I(k %in% c(0, 2))": lambda r: r.k != 1,
    "I(k %% 2 + x %/% 2)": lambda r: r.k % 2 + r.x // 2,
    "ifelse(g == 'a', x, pmax(z, 2))": lambda r: r.x.where(r.g == "a", r.z.clip(2)),
    "as.numeric(x > 2)": lambda r: r.x > 2,
    "factor(h)": lambda r: r.h == "v",
    "relevel(h, ref = 'v')": lambda r: r.h == "u",
    "C(h, contr.sum)": lambda r: np.where(r.h == "u", 1, -1),
    "poly(x, 1, raw = TRUE)": lambda r: r.x,
}


@pytest.mark.parametrize("term", MEANINGS)
def test_a_term_has_the_values_that_r_gives_it(term):
    rows = table()
    np.testing.assert_allclose(features(term, rows).iloc[:, 1:].squeeze(), MEANINGS[term](rows))


def test_a_natural_spline_spans_scipys_and_is_straight_beyond_the_data():
    rows = table()
    design, knots = Design.learn("ns(x, df = 3)", rows), rows.x.quantile([0, 1 / 3, 2 / 3, 1])
    curve = CubicSpline(knots, [1, -2, 0.5, 3], bc_type="natural")
    weights = np.linalg.lstsq(design.matrix(rows), curve(rows.x))[0]
    top = knots.iloc[-1]
    found = design.matrix(pd.DataFrame({"x": [1.7, top + 2]})) @ weights
    np.testing.assert_allclose(found, [curve(1.7), curve(top) + 2 * curve(top, 1)])


def test_an_ordered_category_is_compared_by_its_order():
    rows = table()
    ordered = rows.assign(g=rows.g.cat.reorder_categories(list("cab"), ordered=True))
    fits = [
        bm.Logistic(f"y ~ I(g {test})", sampler=POINT).fit(ordered) for test in ("> 'c'", "!= 'c'")
    ]
    new = pd.DataFrame({"g": list("abc")})
    np.testing.assert_allclose(*(fit.predict(new)["ml"] for fit in fits))
    with pytest.raises(bm.InputError, match="its labels have none"):
        bm.Logistic("y ~ I(g > 'c')").fit(rows)


def test_a_column_may_be_labels_in_one_term_and_a_number_in_another():
    rows = table()
    fit = bm.Logistic("y ~ C(k) + k:x", sampler=POINT).fit(rows)
    expected = sm.Logit(rows.y, formulaic.model_matrix("C(k) + k:x", rows)).fit(disp=0)
    np.testing.assert_allclose(fit.summary()["ml"], expected.params, atol=1e-5)


REFUSED = {
    "(x - 3)^2": r"inside I\( \)",
    "(x - 1)**2": r"inside I\( \)",
    "(x - z)^2": "removes a term that is not there",
    "log(x)^2": r"write I\(log\(x\)\*\*2\)",
    "x * x": r"write I\(x\*\*2\)",
    "x - z": r"write I\(a - z\)",
    "I(x - mean(x))": r"center\(x\)",
    "cut(x, 3)": r"I\(x > 20\)",
    "lgo(x)": "Did you mean 'log'",
    "log(x, 10)": "log10",
    "I(1 < x < 3)": "with &",
    "C(g, contr.treatment('d'))": "not a label",
    ". - zz": "no column 'zz'",
}


@pytest.mark.parametrize("formula", REFUSED)
def test_what_would_mislead_is_refused_with_the_spelling_that_works(formula):
    with pytest.raises(bm.InputError, match=REFUSED[formula]):
        bm.Logistic(f"y ~ {formula}").fit(table())


def test_a_dot_skips_what_is_removed_in_any_case():
    fit = bm.Logistic("y ~ . - G - h - k - z", weights="k", sampler=POINT).fit(table())
    assert list(fit.summary().index) == ["Intercept", "x"]


def test_the_choosers_features_share_the_baseline_of_the_alternatives():
    trips = data("travel_mode")
    fit = bm.Choice("chosen ~ mode + income:mode", group="traveller", sampler=POINT).fit(trips)
    chosen = trips[trips.chosen.isin([1, "yes"])]
    expected = sm.MNLogit(chosen["mode"], sm.add_constant(chosen.income)).fit(disp=0)
    np.testing.assert_allclose(fit.summary()["ml"], expected.params.to_numpy().ravel(), 1e-4)
    assert fit.notices == []


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("x + k %in% c(0, 2)", "x + (k != 1)"),
        ("x * k %in% c(0, 2) * z", "x * (k != 1) * z"),
        ("x / z * k %% 2", "x / z * (k == 1)"),
        ("(x * k) %/% 2", "(x * k) // 2"),
        ("x * k %/% 2 %in% c(1)", "x * (k == 2)"),
        ("!k %in% c(1)", "k != 1"),
    ],
)
def test_rs_percent_operators_bind_tighter_than_products(typed, meant):
    rows = table()
    np.testing.assert_allclose(features(f"I({typed})", rows), features(f"I({meant})", rows))


@pytest.mark.parametrize("spline", ["ns(x, df=4)", "bs(x, df=6)"])
@pytest.mark.parametrize("tied", [1.5, 3.0])
def test_a_spline_is_continuous_where_its_variable_is_cut_off(spline, tied):
    rows = table().assign(x=lambda own: own["x"].clip(*((3, None) if tied == 3 else (None, 1.5))))
    near = pd.DataFrame({"x": tied + np.array([-1e-9, 0, 1e-9])})
    assert np.ptp(Design.learn(spline, rows).matrix(near), axis=0).max() < 1e-6
