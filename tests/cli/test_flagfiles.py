import pytest

from hubjax import InputError
from hubjax.cli.flagfiles import expand_flagfiles

EXPECTED = ["--features=my data/C#", "--shots=5"]
PLAIN = "--features=my data/C#\n--shots=5\n"


@pytest.mark.parametrize(
    "data",
    [
        PLAIN.encode(),
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        PLAIN.encode("utf-16-be"),
        PLAIN.replace("\n", "\r\n").encode(),
        PLAIN.replace("\n", "\r").encode(),
        "# résumé\n".encode("cp1252") + PLAIN.encode(),
        b'// a note\n\n  --features="my data/C#"  # it\'s mine\n--shots = 5 # five',
        b"--features='my data/C#' --shots=5",
        b"--features = 'my data/C#' \\\n--shots=5",
        "--features=\u201cmy data/C#\u201d\n--shots=5".encode(),
    ],
)
def test_files_as_people_save_them(tmp_path, data):
    (tmp_path / "run.flags").write_bytes(data)
    assert expand_flagfiles([f"--flagfile={tmp_path}/run.flags"]) == EXPECTED


def test_nested_files_keep_their_order(tmp_path):
    (tmp_path / "inner.flags").write_text(r"--features=C:\data")
    (tmp_path / "outer.flags").write_text("--a=1\n--flagfile=inner.flags\n--b=2")
    found = expand_flagfiles(["--flagfile", str(tmp_path / "outer.flags"), "--c"])
    assert found == ["--a=1", r"--features=C:\data", "--b=2", "--c"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"--shots=1\nways=5", "Line 2 .* is not a flag"),
        (b"", "is empty"),
        (b"--features='abc", "Line 1 .* unclosed quote"),
        (b"--flagfile=run.flags", "includes itself"),
        (b"--flagfile=absent.flags", "Cannot read the flag file absent.flags"),
        (b"PK\x03\x04\x00\x00", "is not text"),
    ],
)
def test_bad_files(tmp_path, data, message):
    (tmp_path / "run.flags").write_bytes(data)
    with pytest.raises(InputError, match=message):
        expand_flagfiles([f"--flagfile={tmp_path}/run.flags"])


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--flagfile=a", "--features=a --images a --nocrop --shots=1"),
        ("--flagfile=a --features mine", "--features=a --shots=1 --features mine"),
        (
            "--images=own --flagfile=a --features=f",
            "--images=own --features=a --shots=1 --features=f",
        ),
        ("--features=f --flagfile=a", "--features=f --features=a --images a --nocrop --shots=1"),
        ("--flagfile=nested", "--features=a --shots=1 --features=mine"),
        ("--flagfile=images --features=mine", "--images=own --features=mine"),
    ],
)
def test_tied_flags_go_with_their_files_own_value(tmp_path, monkeypatch, arguments, expected):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a").write_text("--features=a\n--images a\n--nocrop\n--shots=1")
    (tmp_path / "nested").write_text("--flagfile=a\n--features=mine")
    (tmp_path / "images").write_text("--images=own")
    found = expand_flagfiles(arguments.split(), tied={"features": ["images", "crop"]})
    assert found == expected.split()
