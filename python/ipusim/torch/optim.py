"""PopTorch's optimizers. Their own `step` works on the host, with PyTorch's formulas where those apply."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import torch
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


class VariableAttributes:
    """Every number of an optimizer can be changed without compiling again."""

    def markAsVariable(self, attr: str) -> None:
        pass

    def markAsConstant(self, attr: str) -> None:
        pass

    def isConstant(self, attr: str) -> bool:
        return False


class _Extended(Optimizer):
    variable_attrs = VariableAttributes()

    def _extend(self, settings: dict[str, Any], **for_groups: Any) -> None:
        """Takes PopTorch's own settings out of `settings`, which must have no others."""
        self.loss_scaling: float = settings.pop("loss_scaling", None) or 1.0
        self.max_grad_norm: float | None = settings.pop("max_grad_norm", None)
        for name in _STATE_TYPES:
            if (dtype := settings.pop(name, None)) not in (None, torch.float32, torch.float16):
                raise InputError(f"{name} must be torch.float or torch.half, not {dtype}")
            if dtype == torch.float16:
                warn(f"{name} has no effect in ipusim: gradients are summed, and state is kept, in float32")
        for name in {"velocity_scaling", "use_combined_accum"} & set(settings):
            if settings.pop(name):
                warn(f"{name} has no effect in ipusim")
        if settings:
            raise TypeError(f"{type(self).__name__} takes no argument '{next(iter(settings))}'")
        self.defaults.update(for_groups)
        for group in self.param_groups:
            group.update(for_groups | group)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"loss_scaling": self.loss_scaling, "max_grad_norm": self.max_grad_norm}


class SGD(torch.optim.SGD, _Extended):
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


class Adam(torch.optim.Adam, _Extended):
    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        bias_correction: bool = True,
        **settings: Any,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad)
        self._extend(settings, bias_correction=bias_correction)


class AdamW(torch.optim.AdamW, _Extended):
    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
        amsgrad: bool = False,
        bias_correction: bool = True,
        **settings: Any,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad)
        self._extend(settings, bias_correction=bias_correction)


class RMSprop(torch.optim.RMSprop, _Extended):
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
        **settings: Any,
    ) -> None:
        super().__init__(params, lr, alpha, eps, weight_decay, momentum, centered)
        self._extend(settings, use_tf_variant=use_tf_variant)


class LAMB(_Extended):
    """AdamW's step x, scaled for each tensor by min(|w|, max_weight_norm) / |x|. It runs on the device only."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
        bias_correction: bool = True,
        max_weight_norm: float | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay})
        norm = 65500.0 if max_weight_norm is None else max_weight_norm
        self._extend(settings, bias_correction=bias_correction, max_weight_norm=norm)

    def step(self, closure: Callable[[], float] | None = None) -> NoReturn:
        raise InputError("LAMB updates weights on the device only; give it to trainingModel")
