"""Every flag, name and signature of the last release still means what it meant."""

import functools
import inspect
import json
import re

import pytest

import hubjax
from hubjax import InputError, cli
from hubjax.cli.evaluate import Page
from hubjax.cli.runtime import Runtime
from tests.helpers import ROOT

RELEASED = json.loads((ROOT / "tests/released/c5fb762/interface.json").read_text())
FUNCTIONS = {name: lines for name, lines in RELEASED["names"].items() if lines is not None}


def public(name):
    return functools.reduce(lambda owner, part: getattr(owner, part, None), name.split("."), hubjax)


def test_every_documented_name_is_there():
    assert [name for name in RELEASED["names"] if public(name) is None] == []


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_documented_function_takes_the_same_arguments(name):
    now = dict(inspect.signature(public(name)).parameters)
    for position, line in enumerate(FUNCTIONS[name]):
        argument, kind, default = line.split(" ", 2)
        assert now[argument].kind.name == kind
        assert kind != "POSITIONAL_OR_KEYWORD" or list(now).index(argument) == position
        assert default in ("required", repr(now[argument].default))
    for added in now.keys() - {line.split()[0] for line in FUNCTIONS[name]}:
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
    of_the_command = {*Runtime.flags(), *Page.flags()}
    settings = {
        name: default
        for name, (_, default, *_) in flags.items()
        if "." not in name and name not in of_the_command
    }
    with pytest.raises(InputError, match="Unknown classifier 'absent'"):
        hubjax.evaluate(**settings | {"classifiers": "absent"})
