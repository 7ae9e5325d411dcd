import errno
import os

import numpy as np
import pytest

from hubjax import InputError
from hubjax.evaluation.summary_file import read_summary
from hubjax.extraction.extractor import Batch
from hubjax.extraction.partial import PartialFeatures
from hubjax.files.writing import write_errors
from hubjax.images.image_set import ImageSet

FEATURES = np.arange(1, 41, dtype="<f4").reshape(5, 8)


@pytest.fixture
def images(tmp_path):
    return ImageSet(tmp_path, [f"{row}.png" for row in range(5)])


def test_rows_are_kept_up_to_a_damaged_one(tmp_path, images):
    journal = PartialFeatures(path := tmp_path / "journal", images, 8)
    list(journal.extend([Batch(range(5), FEATURES, list(map(images.stamp, range(5))), [], [])]))
    assert journal.resume(keep_corrupt=True) == 5
    path.write_bytes(path.read_bytes().replace(FEATURES[3, 2:4].tobytes(), bytes(8)))
    assert journal.resume(keep_corrupt=True) == 3
    np.testing.assert_array_equal(np.vstack(list(journal.features())), FEATURES[:3])


def test_a_journal_without_checksums_is_started_again(tmp_path, images):
    path = tmp_path / "journal"
    path.write_bytes(b"".join(images.stamp(row) + FEATURES[row].tobytes() for row in range(5)))
    assert PartialFeatures(path, images, 8).resume(keep_corrupt=True) == 0
    assert not path.read_bytes()


def test_a_full_disk_is_known_by_its_words_alone(tmp_path):
    words = os.strerror(errno.ENOSPC)
    with pytest.raises(InputError, match=f": {words}. Make room"), write_errors(tmp_path, "--x"):
        raise OSError(f"RESOURCE_EXHAUSTED: Error writing a file [OS error 28: {words}]")


def test_a_truncated_summary_says_how_to_write_it_again(tmp_path):
    (tmp_path / "results.json").write_text('{"format_version": 1, "sett')
    with pytest.raises(InputError, match=r"truncated or damaged.*--overwrite"):
        read_summary(tmp_path)
