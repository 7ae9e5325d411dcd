"""The package keeps the shape that WORKSPACE.md draws."""

import ast
import re

import pytest

from tests.helpers import ROOT

PACKAGE = ROOT / "hubjax"
PICTURE = re.search(r"```text\n(.*?)```", (ROOT / "WORKSPACE.md").read_text(), re.DOTALL)[1]
LAYERS = re.findall(r"(\w+)(?:/|\.py)", " ".join(line[:40] for line in PICTURE.splitlines()))
SOURCES = sorted(
    path for path in PACKAGE.rglob("*.py") if path.parent != PACKAGE or path.stem[0] != "_"
)


def imported_layers(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            paths = [f"{start}{alias.name}.".split(".") for alias in node.names]
            yield from (path[1] for path in paths if path[0] == "hubjax")


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_those_above_it(layer):
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    own = [p for p in SOURCES if p.relative_to(PACKAGE).parts[0].removesuffix(".py") == layer]
    assert own
    assert [
        (p.name, n) for p in own for n in imported_layers(p.read_text()) if n not in allowed
    ] == []


def test_every_kind_of_import_is_seen():
    source = "import hubjax.a.x\nfrom hubjax import b\ndef f():\n from hubjax.c.x import y"
    assert list(imported_layers(source)) == ["a", "b", "c"]


def test_the_picture_is_whole_and_the_top_level_small():
    assert {p.relative_to(PACKAGE).parts[0].removesuffix(".py") for p in SOURCES} == set(LAYERS)
    assert len(list(PACKAGE.glob("*.py"))) <= 10


def test_no_message_cites_a_page_that_an_installed_package_lacks():
    for path in SOURCES:
        nodes = list(ast.walk(ast.parse(path.read_text())))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        texts = [n.value for n in nodes if isinstance(n, ast.Constant) and n not in docstrings]
        assert not re.search(r"docs/\w+\.md|WORKSPACE", str(texts)), path
