"""The formats of feature files. To add one, write its reader here and list it in `FORMATS`."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from hubjax.features.contents import Contents, ReadRequest
from hubjax.features.formats import matlab, svmlight
from hubjax.features.formats.hdf5 import read_hdf5
from hubjax.features.formats.objects import read_objects
from hubjax.features.formats.tables import read_feature_table
from hubjax.files.recognition import format_of
from hubjax.tables.reading import SIGNATURES


class Format(NamedTuple):
    """A format of feature files.

    Attributes:
        read: Its reader.
        endings: Those of the files that may be splits in a folder.
        signature: A pattern for its first bytes, unless `format_of` already knows it.
        rank: Of several files for one split, those of the lowest rank are taken.
    """

    read: Callable[[Path, ReadRequest], Contents]
    endings: tuple[str, ...]
    signature: bytes = b""
    rank: int = 0


_read_named_arrays = functools.partial(read_objects, named_arrays=True)

FORMATS = {
    "npz": Format(_read_named_arrays, (".npz",)),
    "npy": Format(read_objects, (".npy",)),
    "safetensors": Format(_read_named_arrays, (".safetensors",)),
    "torch": Format(read_objects, (".pt", ".pth")),
    "legacy_torch": Format(read_objects, (".pt", ".pth")),
    "pickle": Format(read_objects, (".plk", ".pkl", ".pickle")),
    # Before HDF5, which the newest MATLAB files are too.
    "matlab": Format(matlab.read_matlab, (".mat",), matlab.SIGNATURE, rank=2),
    "hdf5": Format(read_hdf5, (".hdf5", ".h5"), rb"(?:.{512})?\x89HDF\r\n"),
    "parquet": Format(read_feature_table, (".parquet", ".parquet.gzip"), SIGNATURES["parquet"]),
    # Lists of images go by the same names as tables of features.
    "text": Format(read_feature_table, (".csv", ".tsv"), rank=1),
    "xlsx": Format(read_feature_table, (".xlsx", ".xlsm"), rank=2),
    "json": Format(read_feature_table, (".jsonl", ".ndjson"), SIGNATURES["json"], rank=2),
    "svmlight": Format(
        svmlight.read_svmlight, (".svm", ".svmlight", ".libsvm"), svmlight.SIGNATURE, rank=2
    ),
}


def read_file(path: Path, request: ReadRequest) -> Contents:
    """Reads a file in whichever format its first bytes show."""
    signatures = {name: known.signature for name, known in FORMATS.items() if known.signature}
    return FORMATS[format_of(path, signatures)].read(path, request)
