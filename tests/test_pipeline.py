import os
import re
import shutil
import subprocess
import sys

import pytest
from conftest import ROOT, cli

from bayes_maxent.manifest import folder_of

MODEL = "model: logistic\ndata: data/{}.csv\nformula: y ~ x\nsampler: {{method: none}}\n"
ROWS = "x,y\n1,0\n2,1\n3,0\n4,1\n"


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "my café"
    (folder / "models" / "data").mkdir(parents=True)
    shutil.copy(ROOT / "Snakefile", folder)
    shutil.copytree(ROOT / "profiles", folder / "profiles")
    for name in ("first one", "second"):
        (folder / "models" / f"{name}.yaml").write_text(MODEL.format(name))
        (folder / "models" / "data" / f"{name}.csv").write_text(ROWS)
    return folder


def snakemake(folder, *options, **keywords):
    command = [sys.executable, "-m", "snakemake", "--cores", "2", *options]
    return subprocess.run(
        command, cwd=folder, capture_output=True, text=True, check=False, **keywords
    )


def due(folder, **keywords):
    done = snakemake(folder, "--dry-run", **keywords)
    assert done.returncode == 0, done.stderr
    return sorted(re.findall(r"output: reports/(.*?\.(?:nc|html))", done.stdout + done.stderr))


def test_it_refits_exactly_what_changed(project, tmp_path):
    assert snakemake(project).returncode == 0
    assert {path.name for path in (project / "reports" / "second").iterdir()} >= {
        "fit.nc",
        "summary.csv",
        "report.html",
    }
    rows, model = project / "models" / "data" / "second.csv", project / "models" / "second.yaml"
    second = ["index.html", "second/fit.nc", "second/report.html"]
    rows.touch(), model.touch()
    assert due(project) == []

    rows.write_text(ROWS + "5,1\n")
    os.utime(rows, (1, 1))
    assert due(project) == second
    rows.write_text(ROWS)
    model.write_text(MODEL.format("second") + "reference: 1")
    assert due(project) == second
    model.write_text(MODEL.format("second"))

    copy = shutil.copytree(
        ROOT / "bayes_maxent",
        tmp_path / "code" / "bayes_maxent",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    edited = {"env": os.environ | {"PYTHONPATH": str(copy.parent)}}
    assert due(project, **edited) == []
    with (copy / "reporting" / "page.html").open("a") as file:
        file.write("\n")
    assert due(project, **edited) == ["first one/report.html", "index.html", "second/report.html"]
    with (copy / "fitting.py").open("a") as file:
        file.write("\n")
    assert len(due(project, **edited)) == 5


def test_a_broken_model_blocks_no_other_and_the_index_shows_its_error(project):
    (project / "models" / "second.yaml").write_text(MODEL.format("second").replace("~ x", "~ nope"))
    for run in (lambda: snakemake(project), lambda: cli("run", "--cores", 1, cwd=project)):
        shutil.rmtree(project / "reports", ignore_errors=True)
        assert run().returncode != 0
        assert (project / "reports" / "first one" / "report.html").exists()
        assert (
            "has no column &#39;nope&#39;"
            in (index := project / "reports" / "index.html").read_text()
        )
    (project / "models" / "second.yaml").unlink()
    assert snakemake(project).returncode == 0
    assert "none has failed" in index.read_text()


def test_it_runs_through_a_cluster_executor(project):
    project = project.rename(project.with_name("plain"))
    (project / "models" / "first one.yaml").unlink()
    submit = [
        "--executor",
        "cluster-generic",
        "--cluster-generic-submit-cmd",
        "sh -c 'sh $0 >&2; echo 1'",
        "--jobs",
        "2",
    ]
    done = snakemake(
        project, *submit, "--seconds-between-status-checks", "1", "reports/second/fit.nc"
    )
    assert done.returncode == 0, done.stderr
    assert (project / "reports" / "second" / "fit.nc").exists()


def test_a_retry_asks_for_more_memory(project):
    (project / "models" / "second.yaml").write_text("model: none such")
    done = snakemake(project, "reports/second/fit.nc", "--retries", "1")
    assert set(re.findall(r"mem_mb=(\d+)", done.stderr)) == {"2000", "6000"}


def test_init_starts_a_project_and_never_overwrites_one(tmp_path):
    assert cli("init", tmp_path / "study").returncode == 0
    assert "wells/fit.nc" in due(tmp_path / "study")
    assert cli("init", tmp_path / "study").returncode == 2


def test_a_copy_without_snakemakes_records_refits_what_was_edited(project, tmp_path):
    (project / "models" / "first one.yaml").rename(project / "models" / "{odd}.yaml")
    assert snakemake(project).returncode == 0
    assert (project / "reports" / "(odd)" / "report.html").exists()
    copy = shutil.copytree(project, tmp_path / "copy", ignore=shutil.ignore_patterns(".snakemake"))
    assert due(copy) == []
    (copy / "models" / "second.yaml").write_text(MODEL.format("second") + "reference: 1")
    assert due(copy) == ["index.html", "second/fit.nc", "second/report.html"]
    assert snakemake(copy).returncode == 0
    assert "reference class 1" in (copy / "reports" / "second" / "report.html").read_text()
    assert due(copy) == []


def test_a_model_may_be_named_by_a_number(project):
    (project / "models" / "second.yaml").rename(project / "models" / "2020.yaml")
    done = snakemake(project, "calibrate", "--dry-run", "--config", "calibrate=2020")
    assert re.findall(r"output: reports/(.*)", done.stdout + done.stderr) == [
        "2020/calibration.html"
    ]


def test_each_runs_as_batches_and_refits_only_what_changed(project):
    (project / "models" / "first one.yaml").unlink()
    (project / "models" / "second.yaml").write_text(MODEL.format("second") + "each: g")
    rows, folder = project / "models" / "data" / "second.csv", project / "reports" / "second"
    rows.write_text("x,y,g\n" + "".join(f"{row},{g}\n" for g in "aAb" for row in ROWS.split()[1:]))

    def refitted(*targets):
        before = {path: path.stat().st_mtime_ns for path in folder.glob("fits/*/fit.nc")}
        assert (done := snakemake(project, *targets)).returncode == 0, done.stderr
        paths = folder.glob("fits/*/fit.nc")
        return {path.parent for path in paths if before.get(path) != path.stat().st_mtime_ns}

    assert len(refitted()) == 3
    assert due(project) == []
    rows.write_text(rows.read_text() + "5,1,A\n1,1,lonely\n")
    (folder / folder_of("b") / "fit.nc").unlink()
    page = f"reports/second/{folder_of('A')}/report.html"
    assert refitted("all", page) == {folder / folder_of("A"), folder / folder_of("b")}
    assert (project / page).exists()
    assert "Not fitted: lonely" in (project / "reports" / "index.html").read_text()
    (folder / folder_of("a") / "fit.nc").unlink()
    assert refitted() == {folder / folder_of("a")}
