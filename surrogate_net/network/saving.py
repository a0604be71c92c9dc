"""Writing the JSON files of networks and surrogates. `formats.native` reads them, and docs/files.md describes them."""

from __future__ import annotations

import base64
import json
from typing import Any

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.perceptron import Perceptron
from surrogate_net.core.shortcut import Shortcut
from surrogate_net.core.table import Table
from surrogate_net.symbolic.formula import Formula

VERSION = 1
SHAPING = ("ellipsoid", "shear", "cores")
FIGURES = ("method", "description", "tolerance", "error", "max_error", "fallback_fraction")


def model_json(
    network: Perceptron,
    figures: dict[str, Any] | None = None,
    samples: Array | None = None,
    shortcut: Shortcut | None = None,
) -> str:
    """With `figures`, the file holds a surrogate."""
    data: dict[str, Any] = {"format": "eddyfold model", "version": VERSION}
    data |= {"inputs": network.input_names, "outputs": network.output_names, "layers": _layers(network)}
    if network.input_ranges is not None:
        data["input_ranges"] = network.input_ranges.tolist()
    if figures:
        data["surrogate"] = {"network_hash": network.hash} | figures
    if samples is not None:
        data["surrogate"]["samples"] = _base64(samples)
    if shortcut:
        guard = shortcut.guard
        data["surrogate"] |= _body(shortcut.body)
        data["surrogate"]["guard"] = {
            "low": guard.low.tolist(),
            "high": guard.high.tolist(),
            "cells": guard.trusted.shape,
            "trusted": base64.b64encode(np.packbits(guard.trusted).tobytes()).decode(),
            **{key: rows.tolist() for key in SHAPING if (rows := getattr(guard, key)) is not None},
        }
    return json.dumps(data, indent=1) + "\n"


def _base64(values: Array) -> str:
    return base64.b64encode(values.astype("<f4").tobytes()).decode()


def _body(body: Formula | Perceptron) -> dict[str, Any]:
    if isinstance(body, Table):
        return {"table": {"cells": [n - 1 for n in body.nodes.shape[:-1]], "nodes": _base64(body.nodes)}}
    return {"formula": body.lines()} if isinstance(body, Formula) else {"layers": _layers(body)}


def _layers(network: Perceptron) -> list[dict[str, Any]]:
    return [{"activation": str(f), "weights": w.tolist(), "bias": b.tolist()} for w, b, f in network.layers]
