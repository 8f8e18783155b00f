"""What other programs export: read as the clean table, or refused by its cause."""

import bz2
import gzip
import io
import lzma
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from conftest import POINT

import bayes_maxent as bm


@pytest.fixture
def clean(rng):
    columns = {"y": rng.integers(2, size=60), "dose": rng.normal(size=60).round(2)}
    return pd.DataFrame(columns | {"arm": rng.choice(["low", "high"], 60), "note": "fine"})


def summary(source, formula="y ~ dose + arm", **keys):
    return bm.Logistic(formula, sampler=POINT, **keys).fit(source).summary()


def text(frame, **options):
    return frame.to_csv(**{"index": False} | options)


def zipped(*names):
    def pack(frame):
        with zipfile.ZipFile(contents := io.BytesIO(), "w") as archive:
            for name in names:
                archive.writestr(name, text(frame))
        return contents.getvalue()

    return pack


def written(method):
    def write(frame):
        getattr(frame, method)(contents := io.BytesIO())
        return contents.getvalue()

    return write


def with_rows(frame, *rows):
    header, rest = text(frame).split("\n", 1)
    return "\n".join([header, *rows, rest])


def with_quotes(frame, separator, closing):
    notes = frame.note.mask(frame.index == 5, '"Old mill').mask(frame.index == 30, closing)
    return text(frame.assign(note=notes), sep=separator, quoting=3)


SAME = {
    "a.csv.gz": lambda f: gzip.compress(text(f).encode()),
    "a.csv.bz2": lambda f: bz2.compress(text(f).encode()),
    "a.CSV.XZ": lambda f: lzma.compress(text(f).encode("utf-16")),
    "a.zip": zipped("folder/a.csv", "__MACOSX/._a.csv"),
    "a.feather": written("to_feather"),
    "a.dta": written("to_stata"),
    "aligned.txt": lambda f: f.to_string(index=False),
    "savetxt.txt": lambda f: "# " + text(f, sep=" "),
    "joined.csv": lambda f: text(f[:25]) + "\ufeff" + text(f[25:]),
    "qualtrics.csv": lambda f: with_rows(f, "Well?,Dose,Arm,Why", '"{""ImportId"":""Q1""}",,,'),
    "twins.csv": lambda f: text(pd.concat([f, f.note], axis=1)),
    "open quote.tsv": lambda f: with_quotes(f, "\t", "fine"),
    "two quotes.tsv": lambda f: with_quotes(f, "\t", '5"'),
    "line breaks.csv": lambda f: text(f.assign(note='two, short\n"lines"')),
}


@pytest.mark.parametrize("name", SAME)
def test_an_export_equals_the_clean_table(clean, name, tmp_path):
    contents = SAME[name](clean)
    (tmp_path / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
    pd.testing.assert_frame_equal(summary(tmp_path / name), summary(clean))


REFUSED = {
    "Row 7 of a.csv opens a quote": lambda f: with_quotes(f, ",", "fine"),
    "Row 7 of a.csv opens a quote that": lambda f: with_quotes(f, ",", '5"'),
    "Row 2 of a.csv seems to be a second header": lambda f: with_rows(f, "Well?,mg,Arm?,Why"),
    "seems to have no header": lambda f: text(f, header=False),
    "Row 27 .* another order": lambda f: text(f[:25]) + text(f[25:].iloc[:, ::-1]),
    "'arm' .* row 2, .* NUL": lambda f: text(f).replace(f.arm[0], "lo\0w", 1),
    "Save it as CSV .* Stata": lambda f: "$FL2" + "\0\1" * 500,
}


@pytest.mark.parametrize("words", REFUSED)
def test_a_doubtful_export_is_refused(clean, words, tmp_path):
    (tmp_path / "a.csv").write_text(REFUSED[words](clean))
    with pytest.raises(bm.InputError, match=words):
        summary(tmp_path / "a.csv")


@pytest.mark.parametrize("name", ["a.gz", "a.zip", "a.xz", "a.dta", "a.xlsx", "a.feather"])
def test_a_file_that_is_not_what_its_name_says_is_refused(clean, name, tmp_path):
    (tmp_path / name).write_text(text(clean))
    with pytest.raises(bm.InputError, match="cannot be read"):
        summary(tmp_path / name)


def test_numbered_columns_are_a_header_but_a_row_of_answers_is_not(rng, tmp_path):
    answers = pd.DataFrame(rng.integers(2, size=(50, 3)))
    (tmp_path / "a.csv").write_text(text(answers))
    assert bm.Pairwise(sampler=POINT).fit(tmp_path / "a.csv").to_dict()["n"] == 50
    for frame in (answers, answers.replace({0: "no", 1: "yes"})):
        (tmp_path / "a.csv").write_text(text(frame, header=False))
        with pytest.raises(bm.InputError, match="no header"):
            bm.Pairwise(sampler=POINT).fit(tmp_path / "a.csv")


DAYS = pd.Timestamp("2024-02-01 09:30")
DISGUISES = {
    "-$12.50": lambda k: f"{'-' * (k % 2)}${k}.50",
    "(12.50)": lambda k: f"({k}.50)",
    "EUR 40.72": lambda k: f"EUR {k}.72",
    "12,50 €": lambda k: f"{k},50 €",
    "10%": lambda k: f"{k}%",
    "01-Feb-2024": lambda k: f"{DAYS + pd.Timedelta(days=k):%d-%b-%Y}",
    "February 1, 2024": lambda k: f"{DAYS + pd.Timedelta(days=k):%B %d, %Y}",
    "timestamp": lambda k: f"{DAYS + pd.Timedelta(days=k):%Y-%m-%dT%H:%M:%SZ}",
    "date": lambda k: (DAYS + pd.Timedelta(days=k)).date(),
}


@pytest.mark.parametrize("name", DISGUISES)
def test_an_amount_or_a_date_is_labels_only_on_request(clean, name):
    frame = clean.assign(v=[DISGUISES[name](k % 4) for k in range(60)])
    with pytest.raises(bm.InputError, match=r"'v' .* (a date|not a plain number)"):
        summary(frame, "y ~ v")
    assert len(summary(frame, "y ~ v", categorical="v")) == 4


@pytest.mark.parametrize("ids", ["P{}".format, int])
def test_an_identifier_is_no_predictor_by_accident(clean, ids):
    frame = clean[["y", "dose"]].assign(patient_id=[ids(k) for k in range(60)])
    with pytest.raises(bm.InputError, match=r"'patient_id'.* identifier"):
        summary(frame, "y ~ .")
    assert len(summary(frame, "y ~ . - patient_id")) == 2


def test_a_label_for_each_counted_row_is_no_identifier():
    frame = pd.DataFrame({"word": list("abcdef") * 2, "y": [0] * 6 + [1] * 6, "n": 20})
    assert len(summary(frame[:-1], "y ~ word", weights="n")) == 6


@pytest.mark.parametrize("as_text", [False, True])
def test_codes_for_missing_values(clean, as_text):
    coded = clean.assign(dose=clean.dose.mask(clean.index < 3, -99))
    coded = coded.astype({"dose": str}) if as_text else coded
    with pytest.raises(bm.InputError, match=r"add `missing: \[-99\]`"):
        summary(coded)
    assert len(summary(coded, missing=[])) == 3
    coded.loc[3, "arm"] = "Refused"
    fit = bm.Logistic("y ~ dose + arm", missing=[-99, "refused"], sampler=POINT).fit(coded)
    pd.testing.assert_frame_equal(fit.summary(), summary(clean[4:]))
    with pytest.warns(bm.FitWarning, match="is missing"):
        assert list(fit.predict(coded[2:5])["ml"].isna()) == [True, True, False]


def workbook(frame, path):
    book = openpyxl.Workbook()
    for row in [list(frame), *frame.to_numpy().tolist()]:
        book.active.append(row)
    book.save(path)
    return path


def test_error_cells_in_a_workbook_are_missing(clean, tmp_path):
    frame = clean.astype(object)
    frame.loc[0, "dose"], frame.loc[1, "arm"], frame.loc[2, "note"] = "#N/A", "#DIV/0!", "#REF!"
    pd.testing.assert_frame_equal(summary(workbook(frame, tmp_path / "a.xlsx")), summary(clean[2:]))


def test_text_in_a_workbook_is_as_doubtful_as_in_a_csv_file_but_a_number_is_not(clean, tmp_path):
    numbers = clean.assign(pay=(clean.dose + 50.001).round(3))
    frame = numbers.assign(dose=numbers.dose.astype(str).str.replace(".", ","))
    found = summary(workbook(frame, tmp_path / "a.xlsx"), "y ~ pay + I(dose**2)")
    pd.testing.assert_frame_equal(found, summary(numbers, "y ~ pay + I(dose**2)"))
    with pytest.raises(bm.InputError, match=r"'pay' .* decimals or thousands"):
        summary(workbook(frame.astype({"pay": str}), tmp_path / "a.xlsx"), "y ~ pay")


def test_arrow_tables_and_dictionaries_keep_their_order(clean):
    ordered = clean.assign(arm=pd.Categorical(clean.arm, ["low", "high"], ordered=True))
    table = pa.table(ordered).replace_schema_metadata()
    for source in (table, table.to_pandas(types_mapper=pd.ArrowDtype)):
        pd.testing.assert_frame_equal(summary(source), summary(ordered))
    assert "arm[T.high]" in summary(ordered).index


@pytest.fixture
def choices(rng):
    frame = pd.DataFrame(np.indices((20, 5, 3)).reshape(3, -1).T, columns=["person", "task", "alt"])
    picks = rng.integers(3, size=100).repeat(3)
    return frame.assign(
        price=rng.normal(size=300), set=frame.index // 3, pick=picks, y=1 * (picks == frame.alt)
    )


MISTAKES = {
    "1 more than once in 5 of 5 sets of 'task'": lambda f: f.assign(task=f.task),
    "1 more than once in 10 of 90": lambda f: f.assign(task=f.set % 90),
    "code of the chosen alternative": lambda f: f.assign(task=f.set, y=f.pick + 1),
    "looks like ranks": lambda f: f.assign(task=f.set, y=(f.pick + f.alt) % 3 + 1),
    "or codes 1 and 2": lambda f: f.assign(task=f.set, y=f.y + 1),
}


@pytest.mark.parametrize("words", MISTAKES)
def test_an_outcome_that_is_likelier_a_mistake_counts_only_on_request(choices, words):
    frame = MISTAKES[words](choices)
    with pytest.raises(bm.InputError, match=words):
        bm.Choice("y ~ price", group="task").fit(frame)
    fit = bm.Choice("y ~ price", group="task", counts=True, sampler=POINT).fit(frame)
    assert fit.to_dict()["n"] == frame.y.sum()


def test_a_choice_model_says_how_many_sets_it_found(choices):
    uneven = choices.drop(choices.index[choices.y == 0][:1])
    fit = bm.Choice("y ~ price", group="set", sampler=POINT).fit(uneven)
    assert "100 choices in 100 sets of 2 to 3 alternatives" in repr(fit)


@pytest.mark.parametrize("codes", [[-99.9], [999, 998], [-99, -88], [9.96921e36], [-3.4028235e38]])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_fill_values_are_refused_until_they_are_listed(clean, codes, dtype):
    coded = clean.assign(dose=[*codes, *clean["dose"][len(codes) :]]).astype({"dose": dtype})
    with pytest.raises(bm.InputError, match="marks a missing value"):
        summary(coded)
    pd.testing.assert_frame_equal(summary(coded, missing=codes), summary(coded[len(codes) :]))


@pytest.mark.parametrize("name", ["X", "OBJECTID"])
def test_row_numbers_that_were_saved_again_are_no_predictor(clean, name):
    with pytest.raises(bm.InputError, match="identifier"):
        summary(clean.assign(**{name: range(1, 61)}), "y ~ . - note")


def test_totals_are_refused_wherever_the_word_stands(clean, tmp_path):
    (path := tmp_path / "sums.csv").write_text(text(clean) + "31,2.5,,Total\n")
    with pytest.raises(bm.InputError, match="totals"):
        summary(path)


def test_rs_row_names_between_blanks_and_a_lone_unicode_minus(clean, tmp_path):
    named = clean.set_axis([f"plot {i}" for i in range(60)])
    contents = named.to_csv(sep=" ", index_label=False, quoting=2).replace("-", "−")
    (path := tmp_path / "table.txt").write_text(contents, encoding="utf-8")
    pd.testing.assert_frame_equal(summary(path), summary(clean))


def test_a_stata_scale_with_labelled_ends_is_a_number_but_a_labelled_code_is_not(clean, tmp_path):
    clean = clean.assign(dose=np.arange(60) % 7 + 1)
    clean.to_stata(path := tmp_path / "a.dta", value_labels={"dose": {1: "left", 7: "right"}})
    pd.testing.assert_frame_equal(summary(path), summary(clean))
    clean.to_stata(path, value_labels={"dose": {7: "refused"}})
    with pytest.raises(bm.InputError, match="'refused'"):
        summary(path)
