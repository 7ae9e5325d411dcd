import re

from hubjax import cli
from hubjax.core.methods import Method


def test_each_method_is_listed_with_what_it_assumes(capsys):
    assert cli.main(["methods"]) == 0
    entries = re.findall(r"^  (\w+) (.*(?:\n   .*)*)", capsys.readouterr().out, re.M)
    said = {name: " ".join(text.split()) for name, text in entries}
    assert said.keys() == Method.registered().keys()
    assert "assumes balanced queries" in said["ptmap"]
    assert "needs labelled base features" in said["bavardage"]
    assert "needs class features" in said["transclip"]
    assert "needs" not in said["anchored"]


def test_every_cited_paper_has_its_entry(capsys):
    assert cli.main(["methods", "--bibtex"]) == 0
    text = capsys.readouterr().out
    cited = {method.paper for method in Method.registered().values()} - {""}
    assert sorted(re.findall(r"^@\w+\{(\w+),", text, re.M)) == sorted(cited)
    assert text.count("{") == text.count("}")
