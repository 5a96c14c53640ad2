import re
import subprocess
import sys

import matplotlib.pyplot as plt
import pytest

from nanoflow.__main__ import main


@pytest.mark.parametrize(
    "args, picture",
    [([], "nanoflow-moons.png"), (["penguins", "--seed", "-1", "--output", "a b.png"], "a b.png")],
)
def test_every_model_beats_the_gaussian_and_one_picture_is_written(args, picture, tmp_path):
    command = [sys.executable, "-m", "nanoflow", *args]
    run = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=True)
    nll = {name: float(x) for name, x in re.findall(r"^  (\D+?) +(\d+\.\d+)", run.stdout, re.M)}
    for name in ["flow matching", "RealNVP", "NICE"]:
        assert nll.get("true entropy", 0) < nll[name] < nll["best Gaussian"]
    assert ("true entropy" in nll) == (not args) and len(run.stdout.splitlines()) < 40
    assert [path.name for path in tmp_path.iterdir()] == [picture]
    assert plt.imread(tmp_path / picture).std() > 0.05


@pytest.mark.parametrize(
    "args, message",
    [
        (["iris"], "moons.*penguins.*digits"),
        (["--seed", "0.5"], "invalid int"),
        (["--output", "missing/a.png"], "existing folder"),
        (["--output", "folder.png"], "name a .* file"),
        (["--output", "a.txt"], r"\.png"),
    ],
)
def test_bad_arguments_fail_before_any_fit(args, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "folder.png").mkdir()
    with pytest.raises(SystemExit):
        main(args)
    out, err = capsys.readouterr()
    assert not out and re.search(message, err.splitlines()[-1])


def test_importing_nanoflow_does_not_import_matplotlib():
    code = "import nanoflow, sys; print('matplotlib' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
