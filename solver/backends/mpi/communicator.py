"""Ranks through mpi4py.

Messages are packed with NumPy, one parcel for each other rank. MPI's own strided types were ten times slower in MPICH.
"""

from collections.abc import Callable, Hashable, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
from mpi4py import MPI
from mpi4py.util import pkl5
from numpy.typing import ArrayLike

from solver.backends.machine import allowed_cores, cpu_quota
from solver.grid.ranks import Message, Ranks, Transfer
from surrogate_net.arrays import Array

_LONGEST = 2**30  # entries in a message. Libraries before MPI 4, as Open MPI 4 and 5 are, count them in 32 bits.


def _in_pieces(line: Array) -> list[Array]:
    return [line[start : start + _LONGEST] for start in range(0, len(line), _LONGEST)]


class _Room:
    """Bytes that all transfers share. They are replaced when one needs more."""

    bytes = np.empty(0, np.uint8)


class _Parcels:
    def __init__(self, messages: Sequence[Message], own: int) -> None:
        self._messages = sorted((message for message in messages if message[0] != own), key=itemgetter(0))
        self._size, self._room = sum(view.nbytes for _, view in self._messages), -1
        self._laid: tuple[list[Message], list[tuple[Array, Array]]] = [], []

    def within(self, room: _Room) -> tuple[list[Message], list[tuple[Array, Array]]]:
        """Each rank's parcel in pieces, and each view with its place among them."""
        if len(room.bytes) < self._size:
            room.bytes = np.empty(self._size, np.uint8)
        if self._room != len(room.bytes):
            self._room, self._laid, end = len(room.bytes), ([], []), 0
            for rank, messages in groupby(self._messages, itemgetter(0)):
                start = end
                for _, view in messages:
                    self._laid[1].append((view, np.ndarray(view.shape, view.dtype, room.bytes, end)))
                    end += view.nbytes
                self._laid[0].extend((rank, piece) for piece in _in_pieces(room.bytes[start:end]))
        return self._laid


class MpiRanks(Ranks):
    def __init__(self, comm: Any) -> None:
        self._comm, self.rank, self.size = comm, comm.rank, comm.size
        self._objects = pkl5.Intracomm(comm)  # whose pickles may be of any size
        self._groups: dict[Hashable, Ranks] = {}
        self._inbox, self._outbox = _Room(), _Room()
        cores = allowed_cores()
        places = self.each((machine := MPI.Get_processor_name(), cores))
        beside = [theirs for name, theirs in places if name == machine]
        self.on_machine, self.on_cores = len(beside), sum(bool(cores & theirs) for theirs in beside)
        if cpu_quota() < len(cores):  # which ranks on different cores share too
            self.on_cores = self.on_machine

    def each[Value](self, value: Value) -> list[Value]:
        return self._objects.allgather(value)

    def from_first[Value](self, make: Callable[[], Value]) -> Value:
        return self._objects.bcast(make() if self.is_first else None)

    def _reduced(self, values: ArrayLike, operation: Any) -> Array:
        values = np.array(values, np.float64, order="C")
        for piece in _in_pieces(values.reshape(-1)):
            self._comm.Allreduce(MPI.IN_PLACE, piece, operation)
        return values

    def sum(self, values: ArrayLike) -> Array:
        return self._reduced(values, MPI.SUM)

    def max(self, values: ArrayLike) -> Array:
        return self._reduced(values, MPI.MAX)

    def group(self, name: Hashable, key: int) -> Ranks:
        if name not in self._groups:
            self._groups[name] = MpiRanks(self._comm.Split(key, self.rank))
        return self._groups[name]

    def transfer(self, sends: Sequence[Message], receives: Sequence[Message]) -> Transfer:
        copy = super().transfer(sends, receives)
        outgoing, incoming = (_Parcels(messages, self.rank) for messages in (sends, receives))

        def deliver() -> None:
            (parcels, arriving), (own, leaving) = incoming.within(self._inbox), outgoing.within(self._outbox)
            requests = [self._comm.Irecv(parcel, rank) for rank, parcel in parcels]
            for view, packed in leaving:
                np.copyto(packed, view)
            # A send waits for its receiver, so that no rank is flooded.
            requests += [self._comm.Issend(parcel, rank) for rank, parcel in own]
            MPI.Request.Waitall(requests)
            copy()
            for view, packed in arriving:
                np.copyto(view, packed)

        return deliver

    def close(self) -> None:
        for group in self._groups.values():
            group.close()
        self._comm.Free()
