import re
import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
# For each example, the module that it needs and what it must print.
EXPECTED = {
    "decisions": ("uq_darcy", r"Peak: 0\.\d+ to 0\.\d+"),
    "design_study": ("uq_torch", r"hold (2[3-9]|30) of the 30 simulated peaks"),
    "dose_from_counts": ("uq_torch", r"ok: 0\.03.*\ndegraded: 0\.03"),
    "neuraloperator_fno": ("neuralop", r"(8[6-9]|9[0-4])\.\d%"),
    "own_data": ("uq_files", r"covered +(8[5-9]|9\d)\.\d%"),
    "own_model": ("uq_torch", r"(8[6-9]|9[0-4])\.\d%"),
    "rollout_fno": (
        "neuralop",
        r"(?s)by step: (8[7-9]|9[0-2])\.\d% to (8[7-9]|9[0-2])\.\d%"
        r".*paths inside: (8[5-9]|9[0-4])\.\d%.*one step covers [1-4]?\d\.\d%",
    ),
    "simulation_folder": ("uq_files", r"MPa, between \d"),
    "station_map": ("uq_files", r"(?s)(9\d|100)% of the simulated map.*covers 9[3-8]%"),
    "simulator_to_plant": (
        "uq_export",
        r"(?s)like the simulator: log agrees, 9\d%.*unlike it: log disagrees, [1-6]\d%"
        r".*the log: log agrees, (9\d|100)% covered, RMSE 0\.[23]"
        r".*two probes: log agrees, (9\d|100)% covered, RMSE 0\.[12]"
        r".*wider physics: log agrees, 9\d%.*loss is 0\.0\d+, from 0\.0[345]\d to 0\.0[67]"
        r".*ahead: 9\d% covered, RMSE 0\.\d+ K, persistence [2-9].*ok is True",
    ),
}


def marked(name):
    needs_torch = EXPECTED[name][0] in ("uq_torch", "neuralop")
    return pytest.param(name, marks=[pytest.mark.torch] * needs_torch)


@pytest.mark.parametrize("name", [marked(path.stem) for path in sorted(EXAMPLES.glob("*.py"))])
def test_the_example_runs(name, tmp_path, monkeypatch, capsys):
    module, output = EXPECTED[name]
    pytest.importorskip(module)
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert re.search(output, capsys.readouterr().out)
