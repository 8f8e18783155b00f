"""Figures and tables for a paper; and the report's sentences, against the fit's predictions."""

import re
from functools import cache
from html import unescape

import numpy as np
import openpyxl
import pandas as pd
import pytest
from conftest import POINT, cli, data, example, interval
from scipy.special import logit

import bayes_maxent as bm
from bayes_maxent.reporting.fit_report import builders
from bayes_maxent.reporting.paper import Paper

pytestmark = pytest.mark.filterwarnings("ignore::bayes_maxent.results.fit.FitWarning")


@cache
def labelled():
    rows = data("contraception").replace({"urban": {"yes": "=1+1 | $5_%"}})
    labels = {"age": {"name": "Age", "unit": "years"}, "children": "Living children"}
    return bm.Logistic("use ~ age * urban + I(age**2) + children", labels=labels).fit(rows)


def test_a_table_has_labels_for_people_in_every_format(tmp_path):
    fit = labelled()
    text = fit.table().set_index("Parameter")
    hostile = "urban: no against =1+1 | $5_%"
    assert {"Age (years)²", "Living children: 3+ against 0", f"Age (years) × {hostile}"} < set(
        text.index
    )
    mean = fit.summary()["mean"]["children[T.3+]"]
    assert float(text.loc["Living children: 3+ against 0", "Posterior mean"]) == round(mean, 2)
    for suffix in ("md", "tex", "xlsx"):
        fit.table("parameters", tmp_path / f"t.{suffix}")
    assert r"=1+1 \| \$5\_% |" in (tmp_path / "t.md").read_text()
    assert r"=1+1 $|$ \$5\_\% &" in (tmp_path / "t.tex").read_text()
    rows = {row[0]: row for row in openpyxl.load_workbook(tmp_path / "t.xlsx").active.values}
    assert rows["Living children: 3+ against 0"][1] == pytest.approx(mean)
    fit.table("expectations", tmp_path / "t.xlsx")
    fit.table("response_curves", tmp_path / "t.xlsx")
    kinds = {
        cell.data_type for row in openpyxl.load_workbook(tmp_path / "t.xlsx").active for cell in row
    }
    assert kinds == {"s", "n"}
    with pytest.raises(bm.InputError, match=r"\.md, \.tex or \.xlsx"):
        fit.table("parameters", tmp_path / "t.docx")


def test_every_plot_is_a_figure_of_ones_own(tmp_path):
    fit = labelled()
    assert {"step_effects", "response_curves:Age (years)", "sampling:energy"} < set(fit.plots)
    assert all(fit.plot(name).axes for name in fit.plots)
    fit.plot("odds_ratios").axes[0].set_xlabel("mine")
    assert fit.plot("odds_ratios").axes[0].get_xlabel() != "mine"
    assert fit.plot("response_curves:age").axes[0].get_xlabel() == "Age (years)"
    fit.save(tmp_path / "f.nc")
    for suffix, start in (("pdf", b"%PDF"), ("png", b"\x89PNG")):
        assert (
            cli("plot", tmp_path / "f.nc", "odds_ratios", "-o", tmp_path / f"p.{suffix}").returncode
            == 0
        )
        assert (tmp_path / f"p.{suffix}").read_bytes().startswith(start)
    assert "Living children" in cli("table", tmp_path / "f.nc", "odds_ratios").stdout
    with pytest.raises(bm.InputError, match="Did you mean 'odds_ratios'"):
        fit.plot("odds_ratio")


def finding(fit, part):
    """Its text, and the numbers in it apart from the interval's probability."""
    text = builders(fit, 0.9)[part]()[0].finding.replace("90% interval", "").replace("−", "-")
    return text, [float(own) for own in re.findall(r"(?<![\w.])-?\d+\.?\d*(?:e-\d+)?", text)]


def with_interval(draws, centre=np.mean, rel=0.02):
    return pytest.approx([centre(np.asarray(draws)), *np.quantile(draws, [0.05, 0.95])], rel=rel)


def test_the_sentences_on_steps_and_odds():
    rows = data("wells")
    # So few draws that the table uses them all, and differs from them only by rounding.
    fit = bm.Logistic("switch ~ distance + association", sampler={"draws": 250}).fit(rows)
    text, numbers = finding(fit, "step_effects")
    step = fit.predict_draws(
        rows.assign(distance=rows["distance"] + numbers[0])
    ) - fit.predict_draws(rows)
    assert text.startswith("For distance: +")
    assert numbers[1:4] == with_interval(100 * step.mean("row"), rel=0.002)
    text, numbers = finding(fit, "odds_ratios")
    odds = logit(fit.predict_draws(pd.DataFrame({"distance": [0, 1], "association": "no"})))
    assert text.endswith("for distance.")
    assert np.log(numbers[-3:]) == pytest.approx(
        np.log(np.quantile(np.exp(odds.diff("row")), [0.5, 0.05, 0.95])), abs=1e-4
    )


def test_the_sentences_on_distributions():
    fit, along = example("faithful_degree4"), np.linspace(1, 6, 501)
    draws = fit.predict_draws(pd.DataFrame({"eruptions": along}))
    mean = draws.mean(["chain", "draw"]).to_numpy()
    peaks = along[1:-1][(np.diff(mean)[:-1] > 0) & (np.diff(mean)[1:] < 0)]
    assert finding(fit, "distribution")[1] == pytest.approx(peaks, abs=0.02)
    assert finding(fit, "entropy")[1] == with_interval(-0.01 * (draws * np.log(draws)).sum("row"))
    six = example("dice").predict_draws(pd.DataFrame({"face": [6]}))
    face, *numbers = finding(example("dice"), "distribution")[1]
    assert (face, numbers) == (6, with_interval(six))


def test_the_joint_density_of_two_variables(tmp_path):
    rows, support = (
        data("faithful"),
        interval("eruptions", -np.inf, np.inf) | interval("waiting", -np.inf, np.inf),
    )
    formula = "eruptions * waiting + I(eruptions**2) + I(waiting**2)"
    fit = bm.Maxent(formula, support=support, sampler=POINT).fit(rows)
    table = fit.quantity("joint_distribution")
    points = pd.DataFrame({"eruptions": table["first_value"], "waiting": table["second_value"]})
    assert table["ml"].to_numpy() == pytest.approx(fit.predict(points)["ml"].to_numpy())
    assert finding(fit, "joint_distribution")[1] == pytest.approx(rows.mean().tolist(), rel=0.03)


def test_the_sentence_on_a_network():
    rows = data("verbal_aggression").iloc[:, :3]
    text, numbers = finding(fit := bm.Pairwise().fit(rows), "edges")
    first, second = re.search(r"joins (\w+) and (\w+):", text).groups()
    corners = pd.DataFrame({first: ["no", "no", "yes", "yes"], second: ["no", "yes"] * 2})
    logs = np.log(fit.predict_draws(corners.reindex(columns=rows.columns, fill_value="no")))
    assert numbers[-3:] == with_interval(logs.to_numpy() @ [1, -1, -1, 1] / 4)


def test_the_sentences_on_groups():
    fit = bm.Logistic("use ~ urban + (1 | district)").fit(rows := data("contraception"))
    known = logit(fit.predict_draws(rows.drop_duplicates("district").assign(urban="no")))
    effects = known.to_numpy() - fit.chains[..., :1]
    low, high = np.quantile(effects, [0.05, 0.95], axis=(0, 1))
    assert finding(fit, "group_effects")[1] == [(low > 0).sum(), 60, (high < 0).sum()]
    sd = finding(fit, "variance_components")[1][0]
    assert sd == pytest.approx(np.sqrt((effects**2).mean()), rel=0.05)
    assert finding(fit, "intraclass_correlation")[1][0] == pytest.approx(
        sd**2 / (sd**2 + 3.29), rel=0.05
    )


def test_the_sentence_on_a_map(rng):
    sites = data("bradypus").assign(
        x=lambda rows: rng.random(len(rows)), y=lambda rows: rng.random(len(rows))
    )
    fit = bm.Presence("presence ~ tmn6190_ann", coordinates=("x", "y"), features="linear").fit(
        sites
    )
    medians = fit.predict(sites).groupby("presence")["mean"].median()
    assert finding(fit, "suitability")[1][:2] == pytest.approx([medians[1], medians[0]], abs=0.01)


@pytest.mark.parametrize("name", ["wells", "faithful_degree6"])
def test_a_report_says_each_thing_once_and_leads_with_the_answers(name, tmp_path):
    bm.report(fit := example(name), tmp_path / "r.html")
    page = unescape((tmp_path / "r.html").read_text().split("<body>")[1])
    first = page.split("<main>")[0]
    assert all(question in first for question in fit.spec.questions)
    values = [float(own) for own in re.findall(r'class="value alone">(.*?)<', first)]
    assert values == pytest.approx(fit.quantity("answers")["mean"].tolist(), rel=0.02)
    assert 'id="picture"' in first
    sentences = re.findall(r"<(?:p|li)\b[^>]*>([^<]{50,})", page)
    assert len(sentences) == len(set(sentences))
    assert not re.search(r"poly\(\w+, \d\)\[|e−1\d", page)


def test_a_level_keeps_its_name_and_a_stated_baseline_holds_everywhere(wells):
    rows = wells.assign(treatment=wells["association"].map({"no": "treatment", "yes": "active"}))
    fit = bm.Logistic(
        'switch ~ relevel(treatment, "treatment")',
        labels={"treatment": "Arm"},
        questions={"q": {"contrast": {"treatment": ["treatment", "active"]}}},
        sampler={"method": "none"},
    ).fit(rows)
    effect = fit.quantity("step_effects").iloc[0]
    assert effect["change"] == "active against treatment"
    assert effect["ml"] == pytest.approx(fit.quantity("answers")["ml"].item())
    assert "q: Arm: active against treatment" in Paper.of(fit, "answers", 0.9).note


def test_subgroups_of_a_reweighting_keep_their_order(wells):
    levels = pd.cut(wells["education"], [-1, 0, 5, 20], labels=["none", "few", "many"])
    questions = {"q": {"expect": "arsenic", "by": "years"}}
    model = bm.Reweight("arsenic ~ distance", moments={"distance": 50}, questions=questions)
    assert list(model.fit(wells.assign(years=levels)).quantity("answers")["level"]) == [
        "none",
        "few",
        "many",
    ]
