"""Files as people save them, and input that must be refused."""

import resource

import numpy as np
import pandas as pd
import pytest
from conftest import POINT, cli, data

import bayes_maxent as bm
from bayes_maxent.data.export import write_csv

FORMULA = "switch ~ arsenic + `well distance` + région"


@pytest.fixture
def clean():
    frame = data("wells").head(200).rename(columns={"distance": "well distance"})
    return frame.assign(région=np.array(["Côte", "None", "Île"])[np.arange(200) % 3]).drop(
        columns="association"
    )


def fit(source, formula=FORMULA, **keys):
    return bm.Logistic(formula, sampler=POINT, **keys).fit(source)


def csv(frame, **options):
    return frame.to_csv(**{"index": False} | options)


SAVED = {
    "semicolons": lambda f: csv(f, sep=";").encode(),
    "tabs": lambda f: csv(f, sep="\t").encode(),
    "decimal commas": lambda f: csv(f, sep=";", decimal=",").encode("cp1252"),
    "quoted decimal commas": lambda f: csv(f, decimal=",").encode(),
    "byte-order mark": lambda f: csv(f, lineterminator="\r\n").encode("utf-8-sig"),
    "utf-16": lambda f: csv(f, sep="\t").encode("utf-16"),
    "old mac": lambda f: csv(f, lineterminator="\r").encode(),
    "title rows": lambda f: ("Survey; 2026, arsenic\n\n,,,,\n" + csv(f)).encode(),
    "blank rows": lambda f: (
        csv(f).replace("\n", "\n\n", 9).replace("\nno", "\n  \nno", 2) + ",,,,\n"
    ).encode(),
    "row names": lambda f: csv(f, index=True).encode(),
    "write.table": lambda f: csv(
        f.set_axis(f.index + 1), index=True, index_label=False, sep=" ", quoting=2
    ).encode(),
    "trailing commas": lambda f: csv(f).replace("\n", ",\n").replace(",\n", "\n", 1).encode(),
    "spaces": lambda f: csv(f).replace(",", " , ").encode(),
    "header case": lambda f: csv(f.rename(columns=lambda n: f" {n.upper()}")).encode(),
    "decomposed accents": lambda f: csv(f).replace("é", "e\u0301").encode(),
    "answers in any case": lambda f: (
        csv(f).replace("yes", "YES", 9).replace("no,", "No,", 9).encode()
    ),
    "true and false": lambda f: (
        csv(f).replace("yes", "TRUE", 9).replace("yes", "true").replace("no,", "False,").encode()
    ),
    "missing marks": lambda f: (
        csv(f)
        + "".join(f"no,{m},1,1,Île\n" for m in ("", "NA", "n/a", "#N/A", ".", "-", "NULL", "?"))
    ).encode(),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_saved_file_equals_the_clean_table(clean, name, tmp_path):
    (tmp_path / "data.csv").write_bytes(SAVED[name](clean))
    pd.testing.assert_frame_equal(fit(tmp_path / "data.csv").summary(), fit(clean).summary())


def test_workbooks_and_parquet(clean, tmp_path):
    with pd.ExcelWriter(tmp_path / "data.xlsx") as book:
        pd.DataFrame({"notes": ["about the survey"]}).to_excel(book, sheet_name="About")
        clean.to_excel(book, sheet_name="Data", startrow=2, startcol=1, index=False)
    clean.to_parquet(tmp_path / "data.parquet")
    for name in ("data.xlsx", "data.parquet"):
        pd.testing.assert_frame_equal(fit(tmp_path / name).summary(), fit(clean).summary())


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "7"], [1234.5, 7]),
        (["1.234,5", "1.000"], [1234.5, 1000]),
        (["1 234", "−2"], [1234, -2]),
        (["1,234", "0,5"], [1.234, 0.5]),
    ],
)
def test_grouped_thousands(cells, expected):
    frame = pd.DataFrame({"x": cells * 2, "y": [0, 0, 1, 1]})
    assert list(fit(frame, "y ~ x").family.rows["x"][:2]) == expected


def changed(frame, column, value):
    frame = frame.astype({column: object})
    frame.loc[5, column] = value
    return frame


BAD = {
    r"'arsenic' .* '2.3x' in row 7": lambda f: changed(f, "arsenic", "2.3x"),
    r"'arsenic' .* 'inf' in row 7": lambda f: changed(f, "arsenic", np.inf),
    r"'switch' .* '1' in row 7|'switch' .* in row 2": lambda f: changed(f, "switch", 1),
    r"'CÔTE' in row 7, and 'Côte' elsewhere": lambda f: changed(f, "région", "CÔTE"),
    r"'education' .* '-1' in row 7": lambda f: changed(f, "education", -1),
    r"'0.5' in row 7, and a count must be a whole": lambda f: changed(f, "education", 0.5),
    r"decimals or thousands": lambda f: f.assign(arsenic="1,234", **{"well distance": 1}),
    r"not a plain number": lambda f: f.assign(arsenic=f.arsenic.astype(str) + " mg"),
    r"2 columns named 'arsenic'": lambda f: pd.concat([f, f.arsenic], axis=1),
    r"'switch' is 'no' in every row": lambda f: f.assign(switch="no"),
    r"Row 202 of data.csv holds totals": lambda f: pd.concat([f, f[:1].assign(switch="Total")]),
    r"'Côte.' in row 7, and 'Côte' elsewhere": lambda f: changed(f, "région", "Côte."),
    r"no rows": lambda f: f.head(0),
    r"no column 'arsenic'. Did you mean 'arsenik'": lambda f: f.rename(
        columns={"arsenic": "arsenik"}
    ),
    r"No rows are left": lambda f: f.assign(arsenic=np.nan),
}


@pytest.mark.parametrize("words", BAD)
def test_bad_data_is_refused_with_column_row_and_value(clean, words, tmp_path):
    (tmp_path / "data.csv").write_text(csv(BAD[words](clean)))
    with pytest.raises(bm.InputError, match=words):
        fit(tmp_path / "data.csv", weights="education")


def test_a_ragged_row_is_named(clean, tmp_path):
    (tmp_path / "data.csv").write_text(csv(clean) + "Total,3\n")
    with pytest.raises(bm.InputError, match=r"Row 202 .* 'Total,3'"):
        fit(tmp_path / "data.csv")


def test_listed_labels_are_taken_exactly_as_typed(clean):
    frame = clean.assign(gene=["AA", "Aa", "aa", "NA"] * 50, code=[1, 2, 10, 10] * 50)
    assert list(fit(frame, "switch ~ gene", categorical=["gene"]).summary().index[1:]) == [
        "gene[T.Aa]",
        "gene[T.NA]",
        "gene[T.aa]",
    ]
    for formula, keys in (("switch ~ code", {"categorical": "code"}), ("switch ~ C(code)", {})):
        assert [name[-6:] for name in fit(frame, formula, **keys).summary().index[1:]] == [
            "e[T.2]" if keys else ")[T.2]",
            "[T.10]",
        ]


def test_constant_and_collinear_columns_are_left_out(clean):
    frame = clean.assign(year=2026, twice=2 * clean.arsenic + 1, only="a")
    found = fit(frame, f"{FORMULA} + year + twice + only")
    pd.testing.assert_frame_equal(found.summary(), fit(clean).summary())
    assert found.notices == [
        "year, only were left out: constant",
        "twice was left out: collinear with other features",
    ]
    assert found.predict(clean)["ml"].notna().all()


def test_predict_hands_back_every_row_and_column(clean, tmp_path):
    fit(clean).save(tmp_path / "fit.nc")
    text = (
        "id,mean,arsenic,well "
        "distance,région\n007,=1+1,2.50,10,Côte\n008,-3,,10,Côte\n009,x,1,10,Désert\n010,,1,10,None\n"
    )
    (tmp_path / "rows.csv").write_text(text)
    done = cli("predict", tmp_path / "fit.nc", tmp_path / "rows.csv", "-o", tmp_path / "out.csv")
    out = pd.read_csv(tmp_path / "out.csv", dtype=str, keep_default_na=False)
    assert csv(out.iloc[:, :5]) == text.replace("=1+1", "'=1+1")
    assert list(out["ml"] != "") == [True, False, False, True]
    assert all(
        words in done.stderr for words in ("arsenic is missing", "'Désert'", "predicted_mean")
    )


def test_csv_output_holds_no_formulas(tmp_path):
    write_csv(
        pd.DataFrame({"=h": ["=1+1", "@x", "+cmd|a", "-1.5e3", "-", None], "n": -1.0}),
        tmp_path / "out.csv",
    )
    assert [line.split(",")[0] for line in (tmp_path / "out.csv").read_text().splitlines()] == [
        "'=h",
        "'=1+1",
        "'@x",
        "'+cmd|a",
        "-1.5e3",
        "-",
        "",
    ]


@pytest.mark.parametrize(
    "term",
    [
        "I(__import__('os').getcwd())",
        "I((arsenic).__class__)",
        "np.load(arsenic)",
        "{(lambda: arsenic)()}",
        "I([x for x in arsenic])",
        "I(arsenic + 'a' * 99)",
        "exp(arsenic, education)",
        "poly(arsenic, 100000)",
        "arsenic**2",
        "arsenic +",
        "log(région)",
        "2:arsenic",
        "I(région == 'Cote')",
        "I(arsenic == 'high')",
        "C(région, levels=['Île', 'None'])",
    ],
)
def test_a_formula_is_not_code(clean, term):
    with pytest.raises(bm.InputError, match="formula"):
        fit(clean, f"switch ~ {term}")


def test_dotted_names_and_splines_beyond_the_data(clean):
    frame = clean.rename(columns={"arsenic": "As.level"})
    found = fit(frame, "switch ~ log(As.level) + bs(education, df=4)")
    assert found.predict(frame.head(1).assign(education=40))["map"].between(0, 1).all()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("model: logistic\nformula: y ~ x\nweight: w", "'weight'. Did you mean 'weights'"),
        ("model: logistic\nformula: y ~ x\nprior: {scal: 1}", "Did you mean 'scale'"),
        ("model: logistc", "Did you mean 'logistic'"),
        ("model: choice\nformula: y ~ x", "'group' is missing"),
        ("model: logistic\nformula: y ~ x\nformula: y ~ z", "given twice"),
        ("model: maxent\nformula: x\nsupport: {x: {interval: [2, 1]}}", "lower end"),
        ("- a list", "keys and values"),
        ("model: [", "not valid YAML"),
    ],
)
def test_a_bad_model_file_is_explained(text, words, tmp_path):
    (tmp_path / "model.yaml").write_text(text)
    with pytest.raises(bm.InputError, match=words):
        bm.Model.from_file(tmp_path / "model.yaml")


def test_a_model_file_keeps_labels_as_typed(tmp_path):
    (tmp_path / "model.yaml").write_bytes(
        "Model: Logistic\r\nformula: y ~ é\r\nreference: no\r\ncategorical: [007]".encode("utf-16")
    )
    spec = bm.Model.from_file(tmp_path / "model.yaml").spec
    assert (spec.formula, spec.reference, spec.categorical) == ("y ~ é", "no", ["007"])


@pytest.mark.parametrize(
    "keys",
    [
        "model: pairwise",
        "model: pairwise\nlikelihood: exact\nvariables: ["
        + ", ".join(f"v{i}" for i in range(40))
        + "]",
        "model: logistic\nformula: v0 ~ C(id)",
        "model: logistic\nformula: v0 ~ a:b:c",
        "model: logistic\nformula: id ~ v1\ncategorical: id",
        "model: maxent\nformula: v0\nsupport: {"
        + ", ".join(f"v{i}: {{values: [0, 1]}}" for i in range(40))
        + "}",
    ],
)
def test_past_a_limit_it_refuses_under_a_memory_cap(keys, tmp_path, rng):
    frame = pd.DataFrame(rng.integers(2, size=(3000, 200))).add_prefix("v")
    if "logistic" in keys:
        frame = frame.assign(
            id=frame.index.map("r{}x".format).str.replace("1", "a"),
            **{k: rng.choice(list("abcdefghijklmnopqrstuvwxyz"), 3000) for k in "abc"},
        )
    frame.to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "model.yaml").write_text(f"data: data.csv\n{keys}")
    done = cli(
        "fit",
        tmp_path / "model.yaml",
        "-o",
        tmp_path / "fit.nc",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31)),
    )
    assert (done.returncode, "the limit is" in done.stderr) == (2, True), done.stderr


def test_labels_that_merely_look_like_answers_stay_apart(clean):
    found = fit(clean.assign(g=["F", "N", "T", "T"] * 50, sex=["F", "M"] * 100), "switch ~ g + sex")
    assert list(found.summary().index) == ["Intercept", "g[T.N]", "g[T.T]", "sex[T.M]"]
    with pytest.warns(bm.FitWarning, match="unseen label"):
        assert (
            found.predict(pd.DataFrame({"g": ["Y", "F"], "sex": ["F", "no"]}))["map"].isna().all()
        )


@pytest.mark.parametrize(
    "term", ["I(word == 'Yes')", "I(flag == 1)", "I(flag == True)", "flag", "C(code, Treatment(2))"]
)
def test_ways_to_write_an_indicator_agree(clean, term):
    flag = clean.education > 0
    frame = clean.assign(flag=flag, word=np.where(flag, "Yes", "No"), code=2 - flag)
    expected = fit(frame, "switch ~ I(education > 0)").summary()["map"]
    np.testing.assert_allclose(fit(frame, f"switch ~ {term}").summary()["map"], expected)


def test_dates_never_become_categories(clean):
    with pytest.raises(bm.InputError, match="date or a duration"):
        fit(clean.assign(day=pd.to_timedelta(clean.education, "D")), "switch ~ day")


@pytest.mark.parametrize(
    "term", ["I(log(x) > 0)", "I((1 < sqrt(x)) & (z > -9))", "z:I(x**0.5 > z)"]
)
def test_a_comparison_does_not_hide_an_undefined_value(term, rng):
    frame = pd.DataFrame({"x": rng.uniform(0.1, 3, 90), "z": rng.normal(size=90), "y": [0, 1] * 45})
    model = bm.Logistic(f"y ~ x + {term}", sampler=POINT)
    with pytest.raises(bm.InputError, match=r"I\(.*is not finite in row 0"):
        model.fit(frame.assign(x=frame["x"].where(frame.index > 0, -1)))
    with pytest.warns(bm.FitWarning, match="1 row: a feature is not finite"):
        predicted = model.fit(frame).predict(frame[:2].assign(x=[-1, 2]))
    assert list(predicted["map"].isna()) == [True, False]


def test_a_column_may_be_named_like_a_python_word(rng):
    frame = pd.DataFrame({"yield": rng.random(40), "y": [0, 1] * 20})
    found = bm.Logistic("y ~ yield + I(yield**2) + log(`yield`)", sampler=POINT).fit(frame)
    assert list(found.summary().index[1:]) == ["yield", "I(`yield` ** 2)", "log(`yield`)"]


def test_a_guarded_comparison_is_defined_everywhere(rng):
    frame = pd.DataFrame({"my x": rng.normal(1, 2, 90), "y": [0, 1] * 45})
    guarded, plain = (
        bm.Logistic(f"y ~ I({test})", sampler=POINT).fit(frame).summary()["ml"].to_numpy()
        for test in ("(`my x` > 0) & (log(`my x`) > 0)", "`my x` > 1")
    )
    np.testing.assert_allclose(guarded, plain)


def test_bytes_and_awkward_text_are_written_as_text(tmp_path):
    frame = pd.DataFrame({"a,b": [b"\xff", None], "note": ['say "hi",\nthen', "-2.5"]})
    write_csv(frame, tmp_path / "out.csv")
    expected = pd.DataFrame({"a,b": ["ff", None], "note": frame["note"]})
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv"), expected)
