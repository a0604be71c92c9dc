"""Ranks through mpi4py. Messages go straight from one array to another, described by their strides."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np
from mpi4py import MPI
from mpi4py.util.dtlib import from_numpy_dtype
from numpy.typing import ArrayLike

from solver.ranks.ranks import Message, Ranks, Transfer
from surrogate_net.arrays import Array

_Value = TypeVar("_Value")


class MpiRanks(Ranks):
    def __init__(self, comm: Any) -> None:
        self._comm, self.rank, self.size = comm, comm.rank, comm.size
        self._groups: dict[Hashable, Ranks] = {}
        self._types: dict[Hashable, Any] = {}
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else {0}
        places = self.each((machine := MPI.Get_processor_name(), cores))
        beside = [theirs for name, theirs in places if name == machine]
        self.on_machine, self.on_cores = len(beside), sum(bool(cores & theirs) for theirs in beside)

    def each(self, value: _Value) -> list[_Value]:
        return self._comm.allgather(value)

    def from_first(self, make: Callable[[], _Value]) -> _Value:
        return self._comm.bcast(make() if self.is_first else None)

    def _reduced(self, values: ArrayLike, operation: Any) -> Array:
        values = np.array(values, np.float64, order="C")
        self._comm.Allreduce(MPI.IN_PLACE, values, operation)
        return values

    def sum(self, values: ArrayLike) -> Array:
        return self._reduced(values, MPI.SUM)

    def max(self, values: ArrayLike) -> Array:
        return self._reduced(values, MPI.MAX)

    def group(self, name: Hashable, key: int) -> Ranks:
        if name not in self._groups:
            self._groups[name] = MpiRanks(self._comm.Split(key, self.rank))
        return self._groups[name]

    def _buffer(self, view: Array) -> list[Any]:
        if (key := (view.dtype, view.shape, view.strides)) not in self._types:
            kinds = [from_numpy_dtype(view.dtype)]
            for count, stride in zip(view.shape[::-1], view.strides[::-1], strict=True):
                kinds.append(kinds[-1].Create_hvector(count, 1, stride))
            self._types[key] = kinds.pop().Commit()
            for kind in kinds:
                kind.Free()
        return [MPI.buffer.fromaddress(view.ctypes.data, 0), 1, self._types[key]]

    def transfer(self, sends: Sequence[Message], receives: Sequence[Message]) -> Transfer:
        copy = super().transfer(sends, receives)
        # A send waits for its receiver, so that no rank is flooded. Each view is kept, since MPI has only its address.
        posts = [
            (post, self._buffer(view), rank, view)
            for post, messages in ((self._comm.Irecv, receives), (self._comm.Issend, sends))
            for rank, view in messages
            if rank != self.rank
        ]

        def deliver() -> None:
            requests = [post(buffer, rank) for post, buffer, rank, _ in posts]
            copy()
            MPI.Request.Waitall(requests)

        return deliver

    def close(self) -> None:
        for group in self._groups.values():
            group.close()
        for handle in (*self._types.values(), self._comm):
            handle.Free()
