from pathlib import Path

import pytest

from hubjax.tables.names import ClassMatcher, RowMatcher

ROW_NAMES = ["a/1.png", "b/1.png", "b/Été.png", "007", "7.5", "=x"]


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("a/1.png", [0]),
        ("7", [3]),
        ("7,50", [4]),
        ("'=x", [5]),
        (".\\B\\1.PNG", [1]),
        ("photos/a/1.png", [0]),
        ("e\u0301te\u0301.png", [2]),
        ("1.png", [0, 1]),
    ],
)
def test_a_row_is_found_under_any_spelling(name, rows):
    assert RowMatcher(ROW_NAMES, Path("photos")).find(name).rows == rows


@pytest.mark.parametrize("name", ["elsewhere/Été.png", "Été", "Été.jpg"])
def test_another_folder_or_ending_matches_only_on_request(name):
    assert RowMatcher(ROW_NAMES).find(name) is None
    assert RowMatcher(ROW_NAMES, by_stem=True).find(name).rows == [2]


def test_a_class_is_the_same_text_or_value_and_otherwise_only_similar():
    classes = ClassMatcher(["01", "1.5", "True", "sea lion"])
    typed = ["1", "1,5", "TRUE", "sea\u00a0lion", "Sea_Lion"]
    assert list(map(classes.find, typed)) == ["01", "1.5", "True", "sea lion", None]
    assert classes.find_similar("Sea_Lion") == "sea lion"
