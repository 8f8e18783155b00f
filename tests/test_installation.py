"""Caches, consoles and read-only homes change no result."""

import os
import shutil
import subprocess
import sys

import numpy as np
from conftest import MODELS, ROOT, cli, example

import bayes_maxent as bm


def python(script, **variables):
    command = [sys.executable, "-P", "-c", script]
    return subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, check=False
    )


def test_a_cached_kernel_follows_a_change_to_what_it_calls(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    copy = shutil.copytree(ROOT / "bayes_maxent", tmp_path / "bayes_maxent", ignore=ignored)
    script = (
        "import numpy; from bayes_maxent.likelihoods.elementwise import exponential\n"
        "print(exponential(numpy.zeros(1))[0])"
    )
    places = {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert python(script, **places).stdout == "1.0\n"
    source = copy / "likelihoods" / "fast_math.py"
    source.write_text(
        source.read_text().replace("real(1 / math.factorial", "real(2 / math.factorial")
    )
    assert python(script, **places).stdout == "2.0\n"


def test_without_any_cache_and_in_an_old_code_page_a_fit_gives_the_same_draws(tmp_path):
    (tmp_path / "file").touch()
    nowhere = str(tmp_path / "file" / "folder")
    variables = dict.fromkeys(["HOME", "NUMBA_CACHE_DIR", "XDG_CACHE_HOME"], nowhere)
    variables |= {"PYTHONIOENCODING": "cp1252"}
    output = tmp_path / "fit.nc"
    done = cli("fit", MODELS / "wells.yaml", "-o", output, env=os.environ | variables)
    assert (done.returncode, "λ" in done.stdout) == (0, True), done.stderr
    np.testing.assert_array_equal(
        bm.load(output).estimates().draws, example("wells").estimates().draws
    )


def test_a_sampler_that_cannot_start_raises_and_the_process_ends_cleanly():
    script = f"""
import numpy, bayes_maxent as bm
from bayes_maxent.native import nuts
run = nuts._nutpie_model
nuts._nutpie_model = lambda density, _: run(density, lambda seed: numpy.full(5, numpy.nan))
try:
    bm.Model.from_file({str(MODELS / "wells.yaml")!r}).fit()
except bm.InputError:
    print("raised")
"""
    example("wells")
    done = python(script)
    assert (done.returncode, done.stdout) == (0, "raised\n"), done.stderr
