import pytest

from hubjax import InputError
from hubjax.features.class_names import prompted, read_class_names

NAMES = ["cat", "sea lion", "émeu"]


@pytest.mark.parametrize(
    "data",
    [
        "cat\nsea lion\némeu\n".encode(),
        "cat \r\n\r\nsea lion\r\némeu".encode("utf-16"),
        "# animals\ncat\nsea lion\némeu".encode("cp1252"),
        "cat, sea\u00a0lion, émeu".encode(),
        "1. cat\n2. sea lion\n3. émeu".encode(),
        "0,cat\n1,sea lion\n2,émeu".encode(),
        "My classes\nID;Name\n0;cat\n1;sea lion\n2;émeu".encode(),
        b'["cat", "sea lion", "e\\u0301meu"]',
    ],
)
def test_files_as_people_save_them(tmp_path, data):
    (tmp_path / "names.txt").write_bytes(data)
    assert read_class_names(str(tmp_path / "names.txt")) == NAMES


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", '// mine\n["cat"]', "damaged"),
        ("a.json", '{"0": "cat"}', "a list of names"),
        ("a.csv", "id,name", "no names"),
    ],
)
def test_a_file_of_another_layout_is_not_taken_for_names(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_class_names(str(tmp_path / name))


def test_typed_names_and_prompts():
    assert read_class_names(" cat, sea lion;émeu,") == NAMES
    assert prompted(["a_b", "c"], ["{}.", "{x} {}"]) == ["a b.", "{x} a b", "c.", "{x} c"]


@pytest.mark.parametrize(
    ("given", "message"),
    [("cat,Cat", "both 'cat' and 'Cat'"), (" , ", "no names"), ("absent.txt", "absent.txt")],
)
def test_bad_names(given, message):
    with pytest.raises(InputError, match=message):
        read_class_names(given)
