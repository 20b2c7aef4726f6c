"""A model as its executor shows it: with the executor's own `training` flags, and no way to run it on the host."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any

from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from ipusim.errors import InputError
from ipusim.torch.log import warn
from ipusim.torch.recording import current


class Views:
    """The views of one model's modules."""

    def __init__(self, model: nn.Module) -> None:
        self.model = model
        self._flags = {id(module): (module, module.training) for module in model.modules()}
        #: Those that have been set through a view.
        self._chosen: dict[int, tuple[nn.Module, bool]] = {}
        self._views: dict[int, nn.Module] = {}

    def flag(self, module: nn.Module) -> bool:
        """A module that joins the model later brings its own flag."""
        return self._flags.setdefault(id(module), (module, module.training))[1]

    def set_flag(self, module: nn.Module, flag: bool) -> None:
        self._flags[id(module)] = self._chosen[id(module)] = module, flag

    def take_chosen_flags(self, other: Views) -> None:
        for module, flag in other._chosen.values():
            self.set_flag(module, flag)

    def misses_eval(self) -> bool:
        """Whether the model itself has left training mode, and its view has not."""
        return any(self.flag(one) and not one.training and id(one) not in self._chosen for one in self.model.modules())

    def flags(self) -> dict[int, bool]:
        return {id(module): self.flag(module) for module in self.model.modules()}

    def of(self, value: Any) -> Any:
        """Anything but a module is itself."""
        if not isinstance(value, nn.Module) or isinstance(value, _View):
            return value
        if id(value) not in self._views:
            own: type = type(value)
            view = object.__new__(_view_class(own))
            object.__setattr__(view, "__dict__", vars(value))
            object.__setattr__(view, "_viewed", (self, value))
            self._views[id(value)] = view
        return self._views[id(value)]

    def attribute(self, name: str) -> Any:
        value = getattr(self.of(self.model), name)
        return _warning_of_results(value) if inspect.ismethod(value) and not hasattr(nn.Module, name) else value


def viewed(value: Any) -> Any:
    """The module of a view, and anything else as it is."""
    return value._viewed[1] if isinstance(value, _View) else value


def _has_tensors(value: object) -> bool:
    return any(isinstance(leaf, Tensor) for leaf in tree_leaves(value))


def _warning_of_results(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(*args: Any, **kwargs: Any) -> Any:
        result = method(*args, **kwargs)
        if _has_tensors((args, kwargs)) and _has_tensors(result):
            name = method.__name__
            warn(f"{name}() ran on the host; call it as .model.{name}(), or as .entryPoint('{name}')() on the device")
        return result

    return call


class _Children(MutableMapping[str, Any]):
    def __init__(self, views: Views, children: MutableMapping[str, Any]) -> None:
        self._views, self._children = views, children

    def __getitem__(self, name: str) -> Any:
        return self._views.of(self._children[name])

    def __setitem__(self, name: str, module: Any) -> None:
        self._children[name] = viewed(module)

    def __delitem__(self, name: str) -> None:
        del self._children[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._children)

    def __len__(self) -> int:
        return len(self._children)


class _View:
    """It has its module's own dictionary of attributes, so a change to either is a change to both."""

    __slots__ = ()
    _viewed: tuple[Views, nn.Module]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._viewed[1])

    @property
    def training(self) -> bool:
        return self._viewed[0].flag(self._viewed[1])

    @property
    def _modules(self) -> _Children:
        return _Children(self._viewed[0], self._viewed[1]._modules)

    def __getattr__(self, name: str) -> Any:
        return self._viewed[0].of(getattr(self._viewed[1], name))

    def __setattr__(self, name: str, value: Any) -> None:
        views, module = self._viewed
        if name == "training":
            views.set_flag(module, value)
        else:
            setattr(
                module, name, {key: viewed(one) for key, one in value.items()} if name == "_modules" else viewed(value)
            )

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._viewed[1].__reduce_ex__(protocol)

    def _check_may_run(self) -> None:
        views, module = self._viewed
        if current.get() is None and (module is views.model or next(module.parameters(), None) is not None):
            raise InputError(
                f"this would run {type(module).__name__} on the host. Only a call of the executor itself runs on the "
                "device, or of its entryPoint(name); go through the executor's .model to use the host"
            )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self._check_may_run()
        return super().__call__(*args, **kwargs)  # type: ignore[misc]


@functools.cache
def _view_class(own: Any) -> Any:
    @functools.wraps(own.forward)
    def forward(self: _View, *args: Any, **kwargs: Any) -> Any:
        self._check_may_run()
        return own.forward(self, *args, **kwargs)

    members = {"__slots__": ("_viewed",), "__module__": own.__module__, "forward": forward}
    return type(own)(own.__name__, (_View, own), members)
