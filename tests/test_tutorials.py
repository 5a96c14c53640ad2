"""Every tutorial runs, with its own asserts; each stub fails its check and each solution passes."""

import re
import runpy
from pathlib import Path

import jupytext
import matplotlib.pyplot as plt
import pytest

import nanoflow as nf

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "tutorials"
SCRIPTS = sorted(FOLDER.glob("[0-9][0-9]_*.py"))
each_script = pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)


@each_script
def test_the_lesson_runs_and_only_the_solutions_pass_its_checks(
    script, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plt, "show", lambda: (plt.gcf().canvas.draw(), plt.close("all")))
    cells = jupytext.read(script).cells
    checks = [cell.source for cell in cells if "check" in cell.metadata.get("tags", [])]
    assert 2 <= len(checks) <= 3

    def verdicts(scope):
        capsys.readouterr()
        for source in checks:
            exec(source, scope)
        return re.findall(r"^check_\w+: (PASSED|FAILED)", capsys.readouterr().out, re.M)

    scope = runpy.run_path(str(script))
    assert verdicts(scope) == ["FAILED"] * len(checks)
    scope |= runpy.run_path(str(FOLDER / "solutions" / script.name))
    assert verdicts(scope) == ["PASSED"] * len(checks)
    assert not list(tmp_path.iterdir())
    assert not re.search(r"from nanoflow\.|\._[a-z]", script.read_text("utf-8")), "a private name"


@each_script
def test_the_notebook_is_the_script_executed(script):
    notebook = jupytext.read(FOLDER / "notebooks" / f"{script.stem}.ipynb")
    cells = [
        [(c.cell_type, c.source) for c in nb.cells] for nb in (notebook, jupytext.read(script))
    ]
    assert cells[0] == cells[1], "rebuild the notebooks: see tutorials/README.md"
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert all(cell.execution_count for cell in code)
    outputs = [output for cell in code for output in cell.outputs]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not any(o.output_type == "error" or o.get("name") == "stderr" for o in outputs)


def test_the_notebooks_are_small():
    assert len(SCRIPTS) == 11
    assert sum(path.stat().st_size for path in FOLDER.glob("notebooks/*.ipynb")) < 8e6


def test_the_reference_lists_every_public_name():
    reference = (FOLDER / "reference.md").read_text("utf-8")
    assert [name for name in nf.__all__ if not re.search(rf"`{name}\b", reference)] == []


@pytest.mark.parametrize("page", ["README.md", "tutorials/README.md", "tutorials/reference.md"])
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http|#)([^)#]+)", (ROOT / page).read_text("utf-8"))
    assert (
        links and [link for link in links if not (ROOT / page).parent.joinpath(link).exists()] == []
    )


def test_the_readme_example_prints_what_the_readme_says(capsys):
    readme = (ROOT / "README.md").read_text("utf-8")
    code, output = re.findall(r"```(?:python|text)\n(.*?)```", readme, re.S)
    exec(code, {})
    assert capsys.readouterr().out == output
