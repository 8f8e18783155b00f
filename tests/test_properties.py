"""What must not change a result, over all five models."""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from conftest import POINT, interval
from hypothesis import given
from hypothesis import strategies as st

import bayes_maxent as bm

seeds = st.integers(0, 10**6)
every_model = pytest.mark.parametrize(
    "kind", ["maxent", "logistic", "choice", "presence", "pairwise"]
)


@dataclass
class Case:
    kind: str
    frame: pd.DataFrame
    ends: tuple = (-5, 5)

    def fit(self, **keys):
        labels = {"g": {"values": sorted(set(self.frame.g))}}
        model, formula, own = {
            "maxent": (
                bm.Maxent,
                "x + I(x**2) + g",
                {"support": interval("x", *self.ends) | labels},
            ),
            "logistic": (bm.Logistic, "y ~ poly(x, 2) + x:g + g + z", {}),
            "choice": (bm.Choice, "chosen ~ x + I(x**2) + g + z", {"group": "set"}),
            "presence": (
                bm.Presence,
                "chosen ~ x + g + z",
                {
                    "prior": {"family": "normal"},
                    "features": ["linear", "quadratic", "product", "hinge"],
                },
            ),
            "pairwise": (bm.Pairwise, None, {"variables": ["g", "y", "chosen"]}),
        }[self.kind]
        return model(*filter(None, [formula]), sampler=POINT, **own, **keys).fit(self.frame)

    def predicted(self, fit=None):
        return (fit or self.fit()).predict(self.frame).filter(regex=r"^map")


def case(kind, seed):
    rng, n = np.random.default_rng(seed), 120
    columns = {
        "x": rng.normal(size=n).clip(-4, 4),
        "z": rng.exponential(size=n),
        "g": rng.choice(list("abc"), n),
        "y": rng.choice(list("uvw"), n),
    }
    return Case(
        kind,
        pd.DataFrame(columns).assign(
            set=np.arange(n) // 3, chosen=np.eye(3, dtype=int)[rng.integers(3, size=n // 3)].ravel()
        ),
    )


@every_model
@given(seed=seeds)
def test_order_of_rows_and_columns(kind, seed):
    original = case(kind, seed)
    shuffled = Case(kind, original.frame.sample(frac=1, random_state=seed).iloc[:, ::-1])
    np.testing.assert_allclose(shuffled.predicted().sort_index(), original.predicted(), rtol=1e-6)


@pytest.mark.parametrize("kind", ["maxent", "logistic", "choice", "presence"])
@given(seed=seeds, power=st.integers(-6, 6), origin=st.sampled_from([0, -30, 2000]))
def test_units_and_origin(kind, seed, power, origin):
    original, unit = case(kind, seed), 10.0**power
    moved = Case(
        kind,
        original.frame.assign(x=(original.frame.x + origin) * unit),
        ((origin - 5) * unit, (origin + 5) * unit),
    )
    jacobian = unit if kind == "maxent" else 1
    np.testing.assert_allclose(moved.predicted() * jacobian, original.predicted(), rtol=1e-4)


@every_model
@given(seed=seeds)
def test_names_of_categories_and_the_reference(kind, seed):
    original = case(kind, seed)
    renamed = Case(kind, original.frame.replace({"a": "zebra", "u": "x9"}))
    order = [2, 0, 1] if kind == "logistic" else [0]
    np.testing.assert_allclose(renamed.predicted().iloc[:, order], original.predicted(), rtol=1e-5)


@every_model
@given(seed=seeds)
def test_weights_equal_repeated_rows(kind, seed):
    frame = case(kind, seed).frame
    frame["w"] = np.random.default_rng(seed).integers(0, 4, 40).repeat(3)
    repeated = frame.loc[frame.index.repeat(frame.w)]
    repeated = repeated.assign(set=repeated.set * 10 + repeated.groupby(level=0).cumcount())
    weighted, plain = Case(kind, frame).fit(weights="w"), Case(kind, repeated).fit()
    assert weighted.family.n == plain.family.n
    pd.testing.assert_frame_equal(weighted.summary(), plain.summary(), rtol=1e-4, atol=1e-6)


@every_model
@given(seed=seeds)
def test_probabilities_sum_to_one(kind, seed):
    own = case(kind, seed)
    if kind == "maxent":
        x, w = np.polynomial.legendre.leggauss(80)
        totals = own.fit().predict(pd.DataFrame(product(5 * x, "abc"), columns=["x", "g"]))[
            "map"
        ] @ (5 * w).repeat(3)
    elif kind == "pairwise":
        totals = (
            own.fit()
            .predict(pd.DataFrame(product("abc", "uvw", (0, 1)), columns=["g", "y", "chosen"]))[
                "map"
            ]
            .sum()
        )
    elif kind == "presence":
        totals = own.fit(normalizer="exact").predict(own.frame, output="raw")["map"].sum()
    else:
        totals = (
            own.predicted()
            .sum(axis=1)
            .groupby(own.frame.set if kind == "choice" else own.frame.index)
            .sum()
        )
    np.testing.assert_allclose(totals, 1, rtol=1e-5)


@every_model
def test_saving_changes_nothing_and_the_frame_is_untouched(kind, tmp_path):
    own = case(kind, 0)
    before, fit = own.frame.copy(), own.fit()
    fit.save(tmp_path / "fit.nc")
    loaded = bm.load(tmp_path / "fit.nc")
    assert loaded.to_dict() == fit.to_dict()
    pd.testing.assert_frame_equal(own.predicted(loaded), own.predicted(fit), check_exact=True)
    pd.testing.assert_frame_equal(own.frame, before)


@cache
def fitted(kind):
    return case(kind, 0).fit()


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:In .* rows?, ")
@pytest.mark.parametrize("kind", ["maxent", "logistic", "choice", "presence"])
@given(z=st.sampled_from([1e4, -1e30, 1e150, 1.7e308]), x=st.sampled_from([0, -1e5, 1e100]))
def test_extreme_predictors_do_not_overflow(kind, z, x):
    rows = case(kind, 0).frame.head(3).assign(z=[z, 1, -z], x=[x, 0, 1])
    predicted = fitted(kind).predict(rows).filter(regex="^map")
    assert ((predicted >= 0) & (predicted <= 1)).all(axis=None)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_large_factor_does_not_depend_on_labels_either(classes, rng):
    group = rng.integers(14, size=300)
    y = (np.outer(group == 0, np.arange(classes)) * 2 + rng.gumbel(size=(300, classes))).argmax(1)
    shares = []
    for names, reference in ((np.arange(14), 0), (rng.permutation(14), classes - 1)):
        frame = pd.DataFrame({"g": [f"g{name:02}" for name in names[group]], "y": y})
        fit = bm.Logistic("y ~ g", reference=reference, sampler=POINT).fit(frame)
        predicted = fit.predict(frame)
        shares.append(predicted["map[0]"] if classes > 2 else abs(1 - reference - predicted["map"]))
    np.testing.assert_allclose(*shares, atol=1e-4)


def test_the_pseudo_likelihood_does_not_depend_on_the_order_of_labels(rng):
    frame = pd.DataFrame(rng.integers(3, size=(200, 3)), columns=list("abc"))
    frame["b"] = frame["b"].where(rng.random(200) < 0.5, frame["a"])
    model = bm.Pairwise(likelihood="pseudo", sampler=POINT)
    one, other = (model.fit(own).predict(own)["map"] for own in (frame, (frame + 1) % 3))
    np.testing.assert_allclose(one, other, rtol=1e-3)
