import shutil

import pytest


@pytest.fixture
def among_copies(request, tmp_path, monkeypatch):
    """Works in a copy of the test module's `SAMPLES`, so that the originals never change."""
    monkeypatch.chdir(shutil.copytree(request.module.SAMPLES, tmp_path / "samples"))
