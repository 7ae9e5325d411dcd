"""Every flag, name and signature of the release still means what it meant."""

import functools
import inspect
import json
import re

import pytest

import hubjax
import hubjax.backbones
from hubjax import InputError, cli
from tests.helpers import ROOT

RELEASED = json.loads((ROOT / "tests/released/30f0814/interface.json").read_text())
# The one default that has moved. It still means cl2 before every classifier but `anchored`.
RELEASED["flags"]["predict"]["embedding"][1] = "auto"
RELEASED["names"]["TransductiveClassifier"][0] = "embedding POSITIONAL_OR_KEYWORD 'auto'"


@pytest.mark.parametrize("name", RELEASED["names"])
def test_a_documented_name_takes_the_same_arguments(name):
    value = functools.reduce(getattr, name.split("."), hubjax)
    if (released := RELEASED["names"][name]) is None:
        return
    now = dict(inspect.signature(value).parameters)
    for position, line in enumerate(released):
        argument, kind, default = line.split(" ", 2)
        assert now[argument].kind.name == kind
        assert kind != "POSITIONAL_OR_KEYWORD" or list(now).index(argument) == position
        assert default in ("required", repr(now[argument].default))
    for added in now.keys() - {line.split()[0] for line in released}:
        assert now[added].default is not inspect.Parameter.empty


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_every_flag_keeps_its_default_and_its_choices(command, capsys):
    assert cli.main([command, "--helpfull"]) == 0
    entries = re.findall(
        r"^  --([\w.]+)(?:=(.*))?\n((?:      .*\n)*)", capsys.readouterr().out, re.M
    )
    shown = {flag: (default, text) for flag, default, text in entries}
    for flag, (kind, default, *choices) in RELEASED["flags"][command].items():
        spelled = (
            "" if default is None else str(default).lower() if kind == "bool" else str(default)
        )
        assert shown[flag][0] == spelled, flag
        assert all(choice in shown[flag][1] for choice in choices), flag


def test_evaluate_takes_every_setting():
    flags = RELEASED["flags"]["evaluate"] | {"parameters": [None, None]}
    settings = {name: flags[name][1] for name in RELEASED["settings"]}
    with pytest.raises(InputError, match="Unknown classifier 'absent'"):
        hubjax.evaluate(**settings | {"classifiers": "absent"})
