import json
import sys
from pathlib import Path

import numpy as np
import pytest

import hubjax
from hubjax import cli
from hubjax.core import plugins
from hubjax.core.methods import Method
from hubjax.episodes import Protocol
from tests.helpers import blobs

PLUGIN = '''
import jax
import hubjax
from hubjax.episodes.balanced import Balanced
from my_helper import POWER


class Votes(hubjax.Classifier, name="votes"):
    """Lets the supports vote."""

    title = "Our Votes"
    paper = "@misc{ours, title = {Votes}}"

    sharpness: float = hubjax.parameter(default=20.0, above=0, help="Of the votes.")

    def __call__(self, z, support_labels, context):
        n = len(support_labels)
        votes = jax.nn.softmax(self.sharpness * (z[n:] @ z[:n].T) ** POWER)
        return hubjax.Classified(votes @ jax.nn.one_hot(support_labels, context.ways))


class Mine(Balanced, name="mine"):
    """As balanced."""

    spare: int = hubjax.parameter(default=1, help="Has no effect.")
'''
RUN = ["evaluate", "--embeddings=l2", "--classifiers=votes", "--episodes=2", "--noreport"]


@pytest.fixture(autouse=True)
def forget(tmp_path, monkeypatch):
    """Writes the plugin, and returns what makes the process forget it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("mine.py").write_text(PLUGIN)
    Path("my_helper.py").write_text("POWER = 1")
    known = {root: root.registered() for root in (Method, Protocol)}

    def forget():
        monkeypatch.setattr(plugins, "_loaded", {})
        for root, classes in known.items():
            monkeypatch.setattr(root, "_by_name", dict(classes))
        for name in ("mine", "my_helper"):
            sys.modules.pop(name, None)

    forget()
    yield forget
    forget()


def test_a_plugin_gets_flags_sweeps_tuning_and_reports(feature_dir, forget, capsys):
    flags = ["--protocol=mine", "--sweep=spare=1,2", "--tune=votes.sharpness=1,30"]
    flags += [f"--features={feature_dir}", "--tune_episodes=2", "--output_dir=out"]
    assert cli.main([*RUN, *flags, "--plugin=mine.py"]) == 0
    assert cli.main(["evaluate", "--plugin", "mine.py", "--help=votes"]) == 0
    assert "--votes.sharpness" in capsys.readouterr().out
    forget()
    Path("mine.py").write_text("raise SystemExit")
    rows = hubjax.load_results("out").rows
    assert [row.id for row in rows] == ["l2/votes spare=1", "l2/votes spare=2"]
    assert rows[0].tuned.keys() == {"votes.sharpness"}
    assert cli.main(["report", "out", "--formats=md"]) == 0
    assert "L2 + Our Votes" in Path("out/report.md").read_text()


def test_rows_are_reused_until_the_source_or_a_helper_changes(capsys):
    command = [*RUN, "--plugin=mine.py", "--output_dir=out"]
    assert cli.main(command) == cli.main(command) == 0
    assert "Read from out" in capsys.readouterr().out
    before = json.loads(Path("out/results.json").read_text())
    Path("my_helper.py").write_text("POWER = 0")
    assert cli.main(command) == 0
    assert "computed again" in "".join(capsys.readouterr())
    after = json.loads(Path("out/results.json").read_text())
    assert after["revisions"]["votes"] != before["revisions"]["votes"]
    assert after["results"][0]["accuracy"] == 20 < before["results"][0]["accuracy"]


def test_a_saved_model_needs_the_flag(forget, capsys):
    features, labels = blobs([4, 4])
    np.savez("few.npz", features=features, labels=labels)
    fit = ["predict", "--support=few.npz", "--classifier=votes", "--save_model=model"]
    assert cli.main([*fit, "--plugin=mine.py"]) == 0
    forget()
    use = ["predict", "--model=model", "--query=few.npz", "--nocheck"]
    assert cli.main(use) == 2
    assert "needs its --plugin" in capsys.readouterr().err
    assert cli.main([*use, "--plugin=mine.py"]) == 0


def test_an_installed_entry_point_needs_no_flag(tmp_path, monkeypatch, capsys):
    Path("mine-1.dist-info").mkdir()
    Path("mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1")
    Path("mine-1.dist-info/entry_points.txt").write_text("[hubjax.methods]\nmine = mine")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(plugins, "_installed", [])
    assert cli.main(["methods", "votes", "--bibtex"]) == 0
    assert capsys.readouterr().out == "@misc{ours, title = {Votes}}\n"
    assert Method.registered()["votes"].is_versioned()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1\n1 / 0", "fails at line 2 with ZeroDivisionError"),
        ("def f(:", "SyntaxError"),
        ("x = 1", "defines no method or protocol"),
        (PLUGIN.replace('"votes"', '"tim"'), "already has the name 'tim'"),
    ],
    ids=range(4),
)
def test_a_faulty_plugin_is_one_clear_error(source, message, capsys):
    Path("mine.py").write_text(source)
    assert cli.main([*RUN, "--plugin=mine.py"]) == 2
    assert message in capsys.readouterr().err


def test_a_checkpoint_that_changes_within_one_program_is_read_again():
    Path("my_helper.py").write_text("import numpy\nPOWER = int(numpy.load('power.npy'))")
    settings = {"embeddings": "l2", "classifiers": "votes", "episodes": 8, "output_dir": "out"}
    np.save("power.npy", 1)
    assert hubjax.evaluate(plugin="mine.py", **settings).rows[0].accuracy > 50
    np.save("power.npy", 0)
    with pytest.raises(hubjax.InputError, match="l2/votes"):
        hubjax.evaluate(plugin="mine.py", **settings)
    again = hubjax.evaluate(plugin="mine.py", overwrite=True, **settings)
    assert again.rows[0].accuracy == pytest.approx(20)
