import base64
import os
import re
import shutil
from html import escape
from xml.etree import ElementTree

import pandas as pd
import pytest
from conftest import DIE, POINT, example
from matplotlib.textpath import TextPath
from playwright.sync_api import sync_playwright

import bayes_maxent as bm
from bayes_maxent.reporting import canvas, charts

HOSTILE = ["<script>alert(1)</script>", "$5_$10", "=1+1"]


def page_of(fit, path):
    bm.report(fit, path)
    return path.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "headings"),
    [
        ("dice", ["The distribution", "Entropy", "Target and fitted moments", "Solvers"]),
        (
            "penguins_generative",
            ["Implied logistic coefficients", "Class-conditional expectations"],
        ),
        ("travel_mode", ["Odds ratios", "Calibration", "Balance equations"]),
        ("verbal_aggression", ["Couplings", "Data against replicated data", "Cross-validation"]),
    ],
)
def test_each_model_has_its_sections(name, headings, tmp_path):
    page = page_of(example(name), tmp_path / "report.html")
    assert set(re.findall(r"<h3 id.*?>(.*?)</h3>", page)) >= {
        *headings,
        "Trace",
        "Ranks",
        "Energy",
        "Sensitivity to the prior",
    }
    assert "Not available" not in page
    assert example(name).record.data_hash in page


def test_a_fit_without_a_posterior_still_has_a_report(tmp_path, wells):
    for fit in (
        bm.Maxent("face", support=DIE, moments={"face": 4.5}).fit(),
        bm.Logistic("switch ~ arsenic", sampler=POINT).fit(wells),
    ):
        assert "Point estimates only" in page_of(fit, tmp_path / "report.html")


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    import numpy as np

    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("hostile") / "report.html"
    frame = pd.DataFrame(
        {
            "y": rng.choice(HOSTILE, 200),
            HOSTILE[0]: rng.normal(size=200),
            HOSTILE[1]: rng.choice(HOSTILE, 200),
        }
    )
    bm.report(bm.Logistic("y ~ .", title=HOSTILE[0]).fit(frame), path)
    return path


def test_labels_stay_text_in_the_page_and_its_plots(hostile):
    page = hostile.read_text(encoding="utf-8")
    plots = "".join(
        base64.b64decode(data).decode() for data in re.findall(r'svg\+xml;base64,(.*?)"', page)
    )
    assert "<script" not in page + plots
    assert "Not available" not in page
    assert all(f">{escape(label)}</text>" in plots for label in HOSTILE)


@pytest.mark.parametrize("width", [1200, 375])
def test_a_browser_finds_nothing_broken(hostile, width):
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("no browser")
    events = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": width, "height": 800})
        for event in ("console", "pageerror", "dialog", "request"):
            page.on(event, events.append)
        page.goto(hostile.as_uri())
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert (len(widths) > 15, min(widths) > 0) == (True, True)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert [
            event
            for event in events
            if not getattr(event, "url", "").startswith(("file:", "data:"))
        ] == []


def test_a_long_label_lies_within_its_plot():
    label = "share of yes in rows with low distance and high arsenic"
    with canvas.style():
        image = charts.predictive(pd.DataFrame({"statistic": [label], "p": [0.5]}), "posterior")
    svg = ElementTree.fromstring(base64.b64decode(canvas.source(image).split(",")[1]))
    (end,) = (float(own.get("x")) for own in svg.iter() if own.text == label)
    assert TextPath((0, 0), label, size=7.5).get_extents().x1 < end


def test_the_headline_gives_the_step_that_the_predictions_take_and_says_where_a_curve_turns(
    tmp_path, rng
):
    rows = pd.DataFrame({"age": rng.uniform(15, 50, 2000)})
    rows["y"] = rng.logistic(size=2000) < 1 - ((rows.age - 33) / 9) ** 2
    fit = bm.Logistic("y ~ age + I(age**2)", sampler={"method": "importance"}).fit(rows)
    with pytest.warns(bm.FitWarning, match="age is far outside the fitted range"):
        before, after = (fit.predict(rows.assign(age=rows.age + k))["ml"].mean() for k in (0, 10))
    (step,) = fit.quantity("step_effects").to_dict("records")
    _, slope, bend = fit.summary()["mean"]
    assert (step["change"], step["ml"]) == ("+10", pytest.approx(after - before))
    assert step["peak"] == pytest.approx(-slope / 2 / bend, abs=0.3)
    page = page_of(fit, tmp_path / "r.html")
    assert "rises until about 3" in page
    assert float(re.search(r"changes it by −([\d.]+)", page)[1]) == pytest.approx(
        -100 * step["mean"], abs=0.05
    )
    assert ("R-hat at most" in page, "Trace" in page) == (False, False)


def test_a_check_that_cannot_fail_does_not_reassure(wells, tmp_path):
    saturated = bm.Logistic("switch ~ association").fit(wells)
    assert "There is nothing to check" in page_of(saturated, tmp_path / "r.html")
    fitted = example("wells").predictive_check().set_index("statistic")["fitted"]
    assert list(fitted.index[fitted]) == ["share of yes in all rows"]
    fitted = example("faithful_degree2").predictive_check().set_index("statistic")["fitted"]
    assert list(fitted.index[fitted]) == ["mean of eruptions", "SD of eruptions"]
