"""The manual's examples run, and its links lead somewhere."""

import re
import shutil

import pytest
from conftest import MODELS, ROOT

import bayes_maxent as bm

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.filterwarnings("error::bayes_maxent.results.fit.FitWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page(page, tmp_path, monkeypatch):
    text, names = page.read_text(encoding="utf-8"), {}
    shutil.copytree(MODELS, tmp_path / "models")
    monkeypatch.chdir(tmp_path)
    for language, code in re.findall(r"```(python|yaml)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        quick = {"sampler": "{method: none}"}
        quick |= {} if "model: reweight" in code else {"prior": "{family: normal}"}
        extra = [f"{key}: {value}" for key, value in quick.items() if f"{key}:" not in code]
        (path := tmp_path / "models" / "example.yaml").write_text(code + "\n".join(extra))
        model = bm.Model.from_file(path)
        if all(file.exists() for file in model.files()):
            assert model.fit().ok
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link
