"""Policies that Stable-Baselines3 saves, as `predict(observation, deterministic=True)` runs them.

The zip's `data` is JSON, in which each pickled object has its attributes beside it as text. Only that text is read.
"""

import json
import logging
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from surrogate_net.core.model import MAX_BYTES
from surrogate_net.errors import InputError
from surrogate_net.files import require_unpacked_within
from surrogate_net.formats.torch_file import from_state, unpickle
from surrogate_net.formats.weights import Weights

# The module of a policy's class: (the layers that give the action, their default activation, whether tanh follows)
_POLICIES = {
    "stable_baselines3.common.policies": (r"mlp_extractor\.(shared|policy)_net\.\d+|action_net", "tanh", False),
    "stable_baselines3.sac.policies": (r"actor\.(latent_pi\.\d+|mu|mu\.0)", "relu", True),
    "sb3_contrib.tqc.policies": (r"actor\.(latent_pi\.\d+|mu|mu\.0)", "relu", True),
    "stable_baselines3.td3.policies": (r"actor\.mu\.\d+", "relu", True),
    "stable_baselines3.dqn.policies": (r"q_net\.q_net\.\d+", "relu", False),
}
_FOR_TRAINING = re.compile(r"(actor\.)?log_std.*|(mlp_extractor\.)?value_net.*|critic.*|\w+_target\..*")
_ACTIVATIONS = {"LeakyReLU": "leaky_relu", "ReLU6": "clip(0, 6)", "Hardtanh": "clip(-1, 1)"}
_ACTIVATIONS |= {
    name: name.lower()
    for name in ("Tanh", "ReLU", "ELU", "SELU", "GELU", "SiLU", "Mish", "Sigmoid", "Softplus", "Softsign", "Identity")
}


def read(path: Path) -> Weights:
    try:
        with zipfile.ZipFile(path) as archive:
            require_unpacked_within(MAX_BYTES, archive)
            data, state = json.loads(archive.read("data")), archive.read("policy.pth")
        return _policy(data, from_state(unpickle(state)))
    except (zipfile.BadZipFile, json.JSONDecodeError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"not a whole Stable-Baselines3 model ({error})") from None


def _policy(data: dict[str, Any], weights: Weights) -> Weights:
    module, settings = data["policy_class"]["__module__"], data["policy_kwargs"]
    observations, actions, arrays = data["observation_space"], data["action_space"], weights.arrays
    is_image = observations.get("dtype") == "uint8" and len(observations.get("_shape", ())) == 3
    extractor = settings.get("features_extractor_class", "FlattenExtractor")
    if module not in _POLICIES or not _is_box(observations) or is_image or "FlattenExtractor" not in extractor:
        raise InputError(
            "only an MlpPolicy of PPO, A2C, TRPO, SAC, TQC, TD3, DDPG or DQN, with a Box of observations, is read from "
            "its file. Load this one in Python, and pass surrogate_net.load a module that gives its actions"
        )
    layers, hidden, squashed = _POLICIES[module]
    order = [name for name in arrays if re.fullmatch(rf"({layers})\.weight", name)]
    options: dict[str, Any] = {"order": order, "layout": "out_in"}
    if "activation_fn" in settings:
        own = re.fullmatch(r"<class 'torch\.nn\.modules\.\w+\.(\w+)'>", settings["activation_fn"])
        hidden = _ACTIVATIONS.get(own[1] if own else "", "")
    last = "tanh" if squashed or settings.get("squash_output") else "identity"
    limit = settings.get("clip_mean", 2.0)
    if "actor.latent_pi.0.weight" in arrays and "actor.mu.0.weight" in arrays:  # SAC with state-dependent exploration
        last = f"tanh(min(max(s, {-limit}), {limit}))"
    if hidden:  # for a class of the user's own, `activations` must be given
        options["activations"] = [hidden] * (len(order) - 1) + [last]
    if "action_net.weight" in arrays and data.get("_last_original_obs"):  # the other algorithms always store it
        logging.getLogger(__name__).warning("this policy was trained with VecNormalize, which its file does not hold")
    spare = set(filter(_FOR_TRAINING.fullmatch, arrays))
    if _is_box(actions):
        bounds = {
            f"action_{end}": np.array(re.sub(r"[][]", " ", actions[end]).split(), float) for end in ("low", "high")
        }
        arrays, spare = arrays | bounds, spare | set(bounds)
        if last == "identity":
            options["output_transform"] = "min(max(y, action_low), action_high)"
        else:
            options |= {"output_mean": "(action_high + action_low) / 2", "output_std": "(action_high - action_low) / 2"}
    return Weights(arrays, spare, "Stable-Baselines3", options)


def _is_box(space: dict[str, Any]) -> bool:
    return space[":type:"].endswith(".Box'>")
