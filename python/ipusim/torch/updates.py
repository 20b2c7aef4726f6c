"""An optimizer as the device runs it."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch.optim import Optimizer

from ipusim import _core
from ipusim.errors import InputError
from ipusim.ir.arrays import Array
from ipusim.torch import optim

#: The variable that holds the numbers.
SETTINGS = "optimizer settings"
STEPS = "training steps"

#: AdamW is a subclass of Adam.
_CLASSES: dict[type[Optimizer], str] = {
    optim.LAMB: "lamb",
    torch.optim.Adam: "adam",
    torch.optim.RMSprop: "rmsprop",
    torch.optim.SGD: "sgd",
}
#: By kind, PyTorch's names for the device's state.
STATE_NAMES = {
    "sgd": {"velocity": "momentum_buffer"},
    "adam": {"mean": "exp_avg", "mean square": "exp_avg_sq", "greatest mean square": "max_exp_avg_sq"},
    "lamb": {"mean": "exp_avg", "mean square": "exp_avg_sq"},
    "rmsprop": {"velocity": "momentum_buffer", "mean": "grad_avg", "mean square": "square_avg"},
}
#: By the device's name of a state, the optimizer's argument that gives its type.
_TYPE_ARGUMENTS = {
    "velocity": "velocity_accum_type",
    "mean": "first_order_momentum_accum_type",
    "mean square": "second_order_momentum_accum_type",
    "greatest mean square": "second_order_momentum_accum_type",
}


def _kind_of(optimizer: Optimizer) -> str:
    for base, kind in _CLASSES.items():
        # A subclass with a step of its own has another formula.
        known = [inspect.unwrap(owner.step) for owner in (base, optim._Extended)]
        if isinstance(optimizer, base) and inspect.unwrap(type(optimizer).step) in known:
            return kind
    raise InputError(f"the device has SGD, Adam, AdamW, RMSprop and LAMB, and not {type(optimizer).__name__}")


@dataclass
class Group:
    """A group of parameters."""

    weights: list[str]
    #: Members of the native UpdateRule. Those that decide the program's form, and those that are in a variable.
    form: dict[str, bool]
    numbers: dict[str, float]


@dataclass
class Updates:
    kind: str
    groups: list[Group]
    loss_scale: float
    #: Infinite for none.
    max_gradient_norm: float
    #: As the optimizer's `narrow_types`. A file has this only if there are any.
    types: dict[str, str] = field(default_factory=dict)

    @staticmethod
    def of(optimizer: Optimizer, names: Mapping[int, str]) -> Updates:
        """`names` has the model's parameters by their ids."""
        kind = _kind_of(optimizer)
        groups = []
        for group in optimizer.param_groups:
            if any(id(weight) not in names for weight in group["params"]):
                raise InputError("the optimizer has a parameter that is not the model's")
            groups.append(Group([names[id(weight)] for weight in group["params"]], *_settings(kind, group)))
        norm = getattr(optimizer, "max_grad_norm", None)
        return Updates(
            kind,
            groups,
            getattr(optimizer, "loss_scaling", 1.0),
            np.inf if norm is None else norm,
            getattr(optimizer, "narrow_types", {}),
        )

    @staticmethod
    def from_json(values: Mapping[str, Any]) -> Updates:
        return Updates(**{**values, "groups": [Group(**group) for group in values["groups"]]})

    def sum_type(self) -> _core.DataType:
        return _core.DataType[self.types.get("accum_type", "float32")]

    def state_types(self) -> dict[str, _core.DataType]:
        return {part: _core.DataType[self.types[name]] for part, name in _TYPE_ARGUMENTS.items() if name in self.types}

    def values(self) -> Array:
        numbers = [number for group in self.groups for number in group.numbers.values()]
        return np.array([self.loss_scale, self.max_gradient_norm, *numbers], np.float32)

    def check_replaces(self, compiled: Updates) -> None:
        """Raises unless a program that was compiled for the other can run this."""
        if (self.kind, [group.weights for group in self.groups]) != (
            compiled.kind,
            [group.weights for group in compiled.groups],
        ):
            raise InputError("the new optimizer must be of the compiled kind, with the same groups of parameters")
        if np.isinf(compiled.max_gradient_norm) and not np.isinf(self.max_gradient_norm):
            raise InputError("the model was compiled without max_grad_norm")
        for new, old in zip(self.groups, compiled.groups, strict=True):
            if changed := [name for name in new.form | old.form if _needs_another_program(name, new, old)]:
                raise InputError(f"the optimizer's {' and '.join(changed)} cannot change after compiling")

    def bind(self, graph: _core.Graph, options: _core.TrainingOptions) -> dict[str, _core.UpdateRule]:
        """Reads the settings in the program, and gives each weight's rule."""
        variable = graph.read(graph.variable(SETTINGS, self.values()))
        values = (_core.reshape(_core.slice_of(variable, 0, i, i + 1, 1), []) for i in range(variable.elements))
        options.loss_scale, norm = next(values), next(values)
        if not np.isinf(self.max_gradient_norm):
            options.clip_gradients(norm)
        rules = {}
        for group in self.groups:
            rule = _core.UpdateRule(_core.RuleKind[self.kind])
            for name, value in [*zip(group.numbers, values, strict=False), *group.form.items()]:
                if name != "momentum" or value is not True:
                    setattr(rule, name, value)
            rules.update(dict.fromkeys(group.weights, rule))
        return rules


def _needs_another_program(name: str, new: Group, old: Group) -> bool:
    """A program with momentum also serves one of 0."""
    wanted, compiled = new.form.get(name, False), old.form.get(name, False)
    return wanted > compiled if name == "momentum" else wanted != compiled


def _settings(kind: str, group: Mapping[str, Any]) -> tuple[dict[str, bool], dict[str, float]]:
    numbers = {"learning_rate": group["lr"], "weight_decay": group["weight_decay"]}
    # A file has this only where it is set.
    form = {"maximize": True} if group.get("maximize") else {}
    if kind in ("sgd", "rmsprop"):
        numbers["momentum"], form["momentum"] = group["momentum"], group["momentum"] != 0
    if kind == "sgd":
        numbers["dampening"], form["nesterov"] = group["dampening"], group["nesterov"]
    elif kind == "rmsprop":
        numbers |= {"square_rate": 1 - group["alpha"], "epsilon": group["eps"]}
        form |= {"centered": group["centered"], "tensorflow": group.get("use_tf_variant", False)}
    else:
        numbers |= {"mean_rate": 1 - group["betas"][0], "square_rate": 1 - group["betas"][1], "epsilon": group["eps"]}
        form["decoupled"] = kind == "lamb" or group["decoupled_weight_decay"]
        form |= {"amsgrad": group.get("amsgrad", False), "bias_correction": group.get("bias_correction", True)}
    if kind == "lamb":
        numbers["max_weight_norm"] = group["max_weight_norm"]
    return {name: bool(value) for name, value in form.items()}, {name: float(value) for name, value in numbers.items()}
