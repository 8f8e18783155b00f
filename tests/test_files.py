"""The command line, and that nothing is lost."""

import json
import resource
import signal
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from conftest import MODELS, ROOT, cli, example

import bayes_maxent as bm
from bayes_maxent.model_file import json_schema


@pytest.fixture
def saved(tmp_path):
    example("wells").save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


def test_summary_as_json(saved):
    printed = json.loads(cli("summary", saved, "--json").stdout)
    assert (printed["n"], printed["ml"]["exists"], printed["diagnostics"]["ok"]) == (
        3020,
        True,
        True,
    )
    assert printed["parameters"][1] | {"class": None, "name": "arsenic"} == printed["parameters"][1]
    draws = xr.load_datatree(saved)["posterior"]["lam"].sel(parameter="arsenic")
    assert printed["parameters"][1]["lower"] == pytest.approx(np.quantile(draws, 0.05))


def test_simulated_data_refit_to_the_same_parameters(saved, tmp_path):
    assert (
        cli(
            "simulate", saved, "-o", tmp_path / "new.csv", "--n", 20_000, "--lam", "arsenic=0.5"
        ).returncode
        == 0
    )
    summary = (
        bm.Logistic("switch ~ arsenic + distance", sampler={"method": "none"})
        .fit(tmp_path / "new.csv")
        .summary()
    )
    assert ((summary["ml"] - [0, 0.5, 0]).abs() < 4 * summary["ml_se"]).all()


def test_light_commands_do_not_import_pymc(saved, tmp_path):
    for arguments in (
        ["--help"],
        ["summary", saved],
        ["predict", saved, MODELS / "data" / "wells.csv", "-o", tmp_path / "out.csv"],
    ):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "bayes_maxent", *arguments],
            capture_output=True,
            text=True,
            check=True,
        )
        assert "typer" in done.stderr
        assert " pymc" not in done.stderr
        assert "pytensor" not in done.stderr


def test_bad_input_exits_with_2_and_one_message(tmp_path):
    (tmp_path / "model.yaml").write_text(
        f"model: logistic\ndata: {MODELS}/data/wells.csv\nformula: switch ~ arsenik"
    )
    done = cli("fit", tmp_path / "model.yaml", "-o", tmp_path / "fit.nc")
    assert (done.returncode, done.stderr) == (
        2,
        "Error: wells.csv has no column 'arsenik'. Did you mean 'arsenic'?\n",
    )
    assert not (tmp_path / "fit.nc").exists()


def test_an_output_never_overwrites_an_input(saved, tmp_path):
    rows, model = tmp_path / "rows.csv", tmp_path / "model.yaml"
    rows.write_bytes((MODELS / "data" / "wells.csv").read_bytes())
    model.write_text("model: logistic\ndata: rows.csv\nformula: switch ~ arsenic")
    (tmp_path / "link.csv").symlink_to(rows)
    before = [file.read_bytes() for file in (rows, model, saved)]
    for arguments in (
        ("fit", model, "-o", tmp_path / "link.csv"),
        ("predict", saved, rows, "-o", rows),
        ("report", saved, "-o", saved),
    ):
        assert "also an input" in cli(*arguments).stderr
    assert [file.read_bytes() for file in (rows, model, saved)] == before


def test_a_full_disk_leaves_the_earlier_file(saved, tmp_path):
    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000))

    before = saved.read_bytes()
    done = cli("fit", MODELS / "wells.yaml", "-o", saved, preexec_fn=small_disk)
    assert (done.returncode, "Could not write" in done.stderr) == (1, True)
    assert (list(tmp_path.iterdir()), saved.read_bytes()) == ([saved], before)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_saves_nothing(saved, tmp_path, stop):
    (tmp_path / "model.yaml").write_text(
        f"model: logistic\ndata: {MODELS}/data/wells.csv\nformula: switch ~ arsenic\nsampler: "
        f"{{draws: 3000000}}"
    )
    script = (
        "import bayes_maxent.progress as p, bayes_maxent.cli as c; p._LOG_SECONDS = 0; c.main()"
    )
    before = saved.read_bytes()
    arguments = [sys.executable, "-c", script, "fit", tmp_path / "model.yaml", "-o", saved]
    with subprocess.Popen(
        arguments,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stderr.readline().startswith("Sampling")
        process.send_signal(stop)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode in (130, -signal.SIGKILL)
    assert (saved.read_bytes(), len(list(tmp_path.iterdir()))) == (before, 2)


def test_a_truncated_newer_or_tampered_fit_is_refused(saved, tmp_path):
    (tmp_path / "cut.nc").write_bytes(saved.read_bytes()[:-5000])
    with pytest.raises(bm.InputError, match="cut short"):
        bm.load(tmp_path / "cut.nc")
    tree = xr.load_datatree(saved)
    tree.attrs["bayes_maxent"] = tree.attrs["bayes_maxent"].replace(
        '"code":"arsenic"', f"\"code\":\"I(open('{tmp_path}/ran', 'w'))\""
    )
    tree.to_netcdf(tmp_path / "code.nc")
    with pytest.raises(bm.InputError, match="may not use"):
        bm.load(tmp_path / "code.nc").predict(MODELS / "data" / "wells.csv")
    assert not (tmp_path / "ran").exists()
    tree.attrs["bayes_maxent_format"] = 99
    tree.to_netcdf(tmp_path / "newer.nc")
    with pytest.raises(bm.InputError, match=r"version 99.*Upgrade"):
        bm.load(tmp_path / "newer.nc")


@pytest.mark.parametrize(
    ("command", "name"), [("report", "r.pdf"), ("summary", "s.xlsx"), ("simulate", "s.parquet")]
)
def test_an_output_is_what_its_name_says(saved, tmp_path, command, name):
    done = cli(command, saved, "-o", tmp_path / name)
    assert (done.returncode, "End it in" in done.stderr) == (2, True)


def test_the_shipped_schema_is_current_and_accepts_the_examples():
    import jsonschema
    import yaml

    schema = json.loads((ROOT / "bayes_maxent" / "model.schema.json").read_text(encoding="utf-8"))
    assert schema == json_schema(), "run: bayes-maxent schema > bayes_maxent/model.schema.json"
    for path in MODELS.rglob("*.yaml"):
        jsonschema.validate(yaml.safe_load(path.read_text(encoding="utf-8")), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"model": "logistic", "formula": "y ~ x", "weight": "w"}, schema)
