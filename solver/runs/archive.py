"""NumPy's .npz files, written a piece at a time and read without being loaded."""

import math
import mmap
import os
import struct
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from solver.grid.parts import Part
from solver.grid.ranks import Ranks
from surrogate_net.arrays import Array
from surrogate_net.files import replacing

_MEMBER_HEADER = struct.Struct("<26xHH")  # it ends with the lengths of the two fields between it and the data
DAMAGE = zipfile.BadZipFile, struct.error, EOFError, KeyError, ValueError


def write(parts: Mapping[str, Part], path: Path, ranks: Ranks) -> None:
    if not ranks.is_first:
        for part in parts.values():
            part.send(ranks)
        return
    with replacing(path) as scratch, scratch.open("wb") as file:
        with zipfile.ZipFile(file, "w") as archive:
            for name, part in parts.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    header = {"descr": part.values.dtype.str, "fortran_order": False, "shape": part.shape}
                    npy.write_array_header_1_0(member, header)
                    for _, piece in part.pieces(ranks):
                        member.write(piece.data)
        file.flush()
        os.fsync(file.fileno())


def mapped(path: Path, check: bool) -> dict[str, Array]:
    """Read-only arrays over the file. With `check`, it is first read through against its checksums."""
    with path.open("rb") as file, zipfile.ZipFile(file) as archive:
        if check and archive.testzip():
            raise zipfile.BadZipFile
        contents, arrays = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), {}
        for member in archive.infolist():
            lengths = _MEMBER_HEADER.unpack_from(contents, member.header_offset)
            file.seek(member.header_offset + _MEMBER_HEADER.size + sum(lengths))
            npy.read_magic(file)
            shape, _, kind = npy.read_array_header_1_0(file)
            values = np.frombuffer(contents, kind, math.prod(shape), file.tell())
            arrays[member.filename.removesuffix(".npy")] = values.reshape(shape)
    return arrays
