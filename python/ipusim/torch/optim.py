"""Optimizers for `trainingModel`, with the settings that training on the device adds to PyTorch's.

The executor runs the update on the device, so you do not call `step()`. If you do, it makes the same update on the
host. After changing a setting, such as the learning rate, call the executor's `setOptimizer`.

Every optimizer here also accepts these keywords:

- `loss_scaling` multiplies the loss, so that small 16-bit gradients do not underflow. The device divides it out of the
  gradients again before the update.
- `max_grad_norm` scales the gradients down whenever their joint norm is larger than this.
- `accum_type` is the type in which the device accumulates the gradients: `torch.float`, which is the default,
  `torch.half` or `torch.bfloat16`.
- `velocity_accum_type`, `first_order_momentum_accum_type` and `second_order_momentum_accum_type` are likewise the types
  in which it keeps the optimizer's state.
- `velocity_scaling` and `use_combined_accum` have no effect, and give a warning.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.optimizer import ParamsT

from ipusim.errors import InputError
from ipusim.torch.log import warn

_STATE_TYPES = (
    "accum_type",
    "velocity_accum_type",
    "first_order_momentum_accum_type",
    "second_order_momentum_accum_type",
)
_NARROW_TYPES = (torch.float16, torch.bfloat16)


Entries = dict[str, Any]
"""A group of parameters with its settings, or the state of one parameter."""


class VariableAttributes:
    """The type of an optimizer's `variable_attrs`, with which PopTorch marks the settings that may change later.

    In ipusim every number of an optimizer can change without compiling again, so the marks have no effect.
    """

    def markAsVariable(self, attr: str) -> None:
        """Does nothing, since the setting `attr` can always change."""

    def markAsConstant(self, attr: str) -> None:
        """Does nothing, and the setting `attr` can still change."""

    def isConstant(self, attr: str) -> bool:
        """Returns False, since every setting can change."""
        return False


class _Extended(Optimizer):
    variable_attrs = VariableAttributes()

    def _extend(self, settings: dict[str, Any], **for_groups: Any) -> None:
        """Takes PopTorch's own settings out of `settings`, which must have no others."""
        self.loss_scaling: float = settings.pop("loss_scaling", None) or 1.0
        self.max_grad_norm: float | None = settings.pop("max_grad_norm", None)
        #: The names of the types that are not float32, by their arguments' names.
        self.narrow_types: dict[str, str] = {}
        for name in _STATE_TYPES:
            if (dtype := settings.pop(name, None)) not in (None, torch.float32, *_NARROW_TYPES):
                raise InputError(f"{name} must be torch.float, torch.half or torch.bfloat16, not {dtype}")
            if dtype in _NARROW_TYPES:
                self.narrow_types[name] = str(dtype).removeprefix("torch.")
        for name in {"velocity_scaling", "use_combined_accum"} & set(settings):
            if settings.pop(name):
                warn(f"{name} has no effect in ipusim")
        # These choose among the host's kernels, and all of those give the same results.
        for name in ("foreach", "fused", "capturable"):
            settings.pop(name, None)
        if settings.pop("differentiable", False):
            raise InputError("the device's optimizers cannot be differentiable")
        if settings:
            raise TypeError(f"{type(self).__name__} takes no argument '{next(iter(settings))}'")
        self.defaults.update(for_groups)
        for group in self.param_groups:
            group.update(for_groups | group)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Makes one update on the host, as the device would make it, and returns the result of `closure` if given.

        `loss_scaling` has no effect here, since the device divides it out of the gradients before its own update.
        """
        with torch.enable_grad():
            loss = closure() if closure else None
        groups = self.param_groups
        with torch.no_grad(), self._clipped_gradients():
            for group in filter(self._has_own_formula, groups):
                for weight in group["params"]:
                    if weight.grad is not None:
                        gradient = -weight.grad if group.get("maximize") else weight.grad
                        weight -= self._change(weight, gradient, group, self.state[weight])
            self.param_groups = [group for group in groups if not self._has_own_formula(group)]
            try:
                if self.param_groups:
                    # Its wrapper would call the optimizer's hooks a second time.
                    inspect.unwrap(super().step.__func__)(self)  # type: ignore[attr-defined]
            finally:
                self.param_groups = groups
        return loss

    def _has_own_formula(self, group: Entries) -> bool:
        """Whether the group has a setting that PyTorch's optimizer lacks."""
        return False

    def _change(self, weight: Tensor, gradient: Tensor, group: Entries, state: Entries) -> Tensor:
        """For such a group: what to subtract from the weight. It updates the state, which has PyTorch's names."""
        raise NotImplementedError

    @contextmanager
    def _clipped_gradients(self) -> Iterator[None]:
        if self.max_grad_norm is None:
            yield
            return
        given = {one: one.grad for group in self.param_groups for one in group["params"] if one.grad is not None}
        try:
            for weight, gradient in given.items():
                weight.grad = gradient.clone()
            torch.nn.utils.clip_grad_norm_(list(given), self.max_grad_norm)
            yield
        finally:
            for weight, gradient in given.items():
                weight.grad = gradient

    def __getstate__(self) -> dict[str, Any]:
        own = {
            name: vars(self)[name] for name in ("loss_scaling", "max_grad_norm", "narrow_types") if name in vars(self)
        }
        return super().__getstate__() | own


def _average(state: Entries, name: str, value: Tensor, keep: float, first: float = 0) -> Tensor:
    """Moves a running average towards `value`."""
    if name not in state:
        state[name] = torch.full_like(value, first)
    average: Tensor = state[name]
    return average.lerp_(value, 1 - keep)


def _count_step(state: Entries) -> int:
    state["step"] = state.get("step", torch.tensor(0.0)) + 1
    return int(state["step"])


def _adam_direction(weight: Tensor, gradient: Tensor, group: Entries, state: Entries, decoupled: bool) -> Tensor:
    """Adam's step for a learning rate of 1, with the weight decay."""
    step, (beta1, beta2), decay = _count_step(state), group["betas"], group["weight_decay"] * weight
    gradient = gradient if decoupled else gradient + decay
    mean, square = _average(state, "exp_avg", gradient, beta1), _average(state, "exp_avg_sq", gradient**2, beta2)
    if group.get("amsgrad"):
        square = state["max_exp_avg_sq"] = torch.maximum(state.get("max_exp_avg_sq", square), square)
    if group["bias_correction"]:
        mean, square = mean / (1 - beta1**step), square / (1 - beta2**step)
    direction: Tensor = mean / (square.sqrt() + group["eps"])
    return direction + decay if decoupled else direction


class _ExtendedAdam(_Extended):
    def _has_own_formula(self, group: Entries) -> bool:
        return not group.get("bias_correction", True)

    def _change(self, weight: Tensor, gradient: Tensor, group: Entries, state: Entries) -> Tensor:
        return _adam_direction(weight, gradient, group, state, group["decoupled_weight_decay"]).mul(group["lr"])


class SGD(_Extended, torch.optim.SGD):
    """Stochastic gradient descent, as in `torch.optim.SGD`, with the keywords that this module adds."""

    def __init__(
        self,
        params: ParamsT,
        lr: float,
        momentum: float | None = None,
        dampening: float | None = None,
        weight_decay: float | None = None,
        nesterov: bool | None = None,
        maximize: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__(
            params, lr, momentum or 0, dampening or 0, weight_decay or 0, bool(nesterov), maximize=maximize
        )
        self._extend(settings)


class Adam(_ExtendedAdam, torch.optim.Adam):
    """Adam, as in `torch.optim.Adam`, with the keywords that this module adds.

    With `bias_correction=False`, the running averages are not corrected for having started at zero.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        bias_correction: bool = True,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__(
            params,
            lr,
            betas,
            eps,
            weight_decay,
            amsgrad,
            maximize=maximize,
            decoupled_weight_decay=decoupled_weight_decay,
        )
        self._extend(settings, bias_correction=bias_correction)


class AdamW(_ExtendedAdam, torch.optim.AdamW):
    """Adam with decoupled weight decay, as in `torch.optim.AdamW`, with the keywords that this module adds.

    With `bias_correction=False`, the running averages are not corrected for having started at zero.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
        amsgrad: bool = False,
        bias_correction: bool = True,
        *,
        maximize: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize)
        self._extend(settings, bias_correction=bias_correction)


class RMSprop(_Extended, torch.optim.RMSprop):
    """RMSprop, as in `torch.optim.RMSprop`, with the keywords that this module adds.

    `use_tf_variant` chooses TensorFlow's formula, in which the mean square starts at 1, `eps` is added under the square
    root, and the momentum buffer includes the learning rate.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 0.01,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        use_tf_variant: bool = False,
        *,
        maximize: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__(params, lr, alpha, eps, weight_decay, momentum, centered, maximize=maximize)
        self._extend(settings, use_tf_variant=use_tf_variant)

    def _has_own_formula(self, group: Entries) -> bool:
        return bool(group.get("use_tf_variant"))

    def _change(self, weight: Tensor, gradient: Tensor, group: Entries, state: Entries) -> Tensor:
        """In TensorFlow's, the mean square starts at 1, epsilon is under the root, and the velocity has the rate."""
        _count_step(state)
        gradient = gradient + group["weight_decay"] * weight
        square = _average(state, "square_avg", gradient**2, group["alpha"], first=1)
        if group["centered"]:
            square = square - _average(state, "grad_avg", gradient, group["alpha"]) ** 2
        change: Tensor = group["lr"] * gradient / (square + group["eps"]).sqrt()
        if group["momentum"]:
            change = state["momentum_buffer"] = group["momentum"] * state.get("momentum_buffer", 0) + change
        return change


class LAMB(_Extended):
    """The LAMB optimizer for large batches, which scales AdamW's step separately for each weight tensor.

    For a weight `w` and AdamW's step `x` at a learning rate of 1, the factor is `min(norm(w), max_weight_norm) /
    norm(x)`, or 1 if either norm is zero. `max_weight_norm` is 65,500 by default. The other arguments are those of
    `AdamW`.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
        bias_correction: bool = True,
        max_weight_norm: float | None = None,
        *,
        maximize: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay})
        norm = 65500.0 if max_weight_norm is None else max_weight_norm
        self._extend(settings, bias_correction=bias_correction, max_weight_norm=norm, maximize=maximize)

    def _has_own_formula(self, group: Entries) -> bool:
        return True

    def _change(self, weight: Tensor, gradient: Tensor, group: Entries, state: Entries) -> Tensor:
        direction = _adam_direction(weight, gradient, group, state, decoupled=True)
        size, length = float(weight.norm()), float(direction.norm())
        trust = min(size, group["max_weight_norm"]) / length if size and length else 1
        return direction.mul(group["lr"] * trust)
