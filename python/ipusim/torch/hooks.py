"""Functions that are called around each compilation."""

import inspect
from collections import OrderedDict
from collections.abc import Callable

from torch import nn
from torch.utils.hooks import RemovableHandle

Hook = Callable[..., object]

_before: OrderedDict[int, Hook] = OrderedDict()
_after: OrderedDict[int, Hook] = OrderedDict()


def _register(hooks: OrderedDict[int, Hook], hook: Hook) -> RemovableHandle:
    handle = RemovableHandle(hooks)
    hooks[handle.id] = hook
    return handle


def registerPreCompileHook(hook: Hook) -> RemovableHandle:
    """Has `hook` called before any model is compiled, and returns a handle whose `remove()` undoes that.

    The hook is given the model, unless it takes no argument.
    """
    return _register(_before, hook)


def registerPostCompileHook(hook: Hook) -> RemovableHandle:
    """Has `hook` called after any model is compiled, and returns a handle whose `remove()` undoes that.

    The hook is given the model, unless it takes no argument.
    """
    return _register(_after, hook)


def _call(hooks: OrderedDict[int, Hook], model: nn.Module) -> None:
    for hook in list(hooks.values()):
        hook(*[model][: len(inspect.signature(hook).parameters)])


def before_compiling(model: nn.Module) -> None:
    _call(_before, model)


def after_compiling(model: nn.Module) -> None:
    _call(_after, model)
