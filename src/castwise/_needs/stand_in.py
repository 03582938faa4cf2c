"""A throwaway twin of a model. It shares the parameters' memory and nothing that can change."""

from __future__ import annotations

import collections
import contextlib
import copy
import functools
import random
import types
import weakref
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import nn
from torch.nn.modules.lazy import LazyModuleMixin
from torch.nn.parameter import is_lazy

from castwise import _torch_private as private
from castwise._needs.random_state import GENERATORS

Runner: TypeAlias = Callable[[nn.Module, tuple[Any, ...], dict[str, Any]], Any]

_SHARDING = ("torch.distributed.fsdp", "torch.distributed.tensor", "deepspeed")
# A model may hold a trainer, a vocabulary or a whole data set. These bound what is copied.
_MOST_ELEMENTS_COPIED = 1 << 20
_MOST_ITEMS_ENTERED = 1000
_DEEPEST_OBJECT = 2


class UnprobeableError(Exception):
    """Running this model could not be kept free of side effects."""


def unwrap(model: nn.Module) -> nn.Module:
    """The model inside `DistributedDataParallel`, `DataParallel`, `torch.compile` and Fabric."""
    while True:
        if isinstance(model, nn.parallel.DistributedDataParallel | nn.DataParallel):
            model = model.module
        elif type(model).__name__ == "_FabricModule":  # It would narrow the inputs unchecked.
            model = model.module  # type: ignore[assignment]
        elif (original := private.uncompiled(model)) is not None:
            model = original
        else:
            return model


class StandIn:
    """Builds the twin. Each of its modules is called through `run`, without the user's hooks."""

    def __init__(self, model: nn.Module, run: Runner) -> None:
        self._run = run
        self._twins: dict[int, tuple[Any, Any]] = {}
        self._shared: set[int] = set()
        self.skips_input_hooks = False
        self.model: nn.Module = self._twin(model, 0)

    def shares(self, tensor: torch.Tensor) -> bool:
        """Whether writing to `tensor` would change the real model."""
        return _address(tensor) in self._shared

    def _twin(self, value: Any, depth: int) -> Any:
        if id(value) in self._twins:
            return self._twins[id(value)][1]
        if type(value) in weakref.ProxyTypes:  # It would pass for what it refers to.
            return value
        if isinstance(value, nn.Module):
            return self._module(value)
        if isinstance(value, torch.Tensor):
            return self._remember(value, self._tensor(value, depth))
        if isinstance(value, GENERATORS) and not isinstance(value, random.SystemRandom):
            return self._remember(value, copy.deepcopy(value))
        if isinstance(value, np.ndarray) and value.size <= _MOST_ELEMENTS_COPIED:
            return self._remember(value, value.copy())
        if type(value) is tuple or isinstance(value, list | dict | set | collections.deque):
            return self._container(value, depth)
        if isinstance(value, types.MethodType | types.FunctionType | functools.partial):
            return self._callable(value, depth)
        if isinstance(value, weakref.ref) and id(value()) in self._twins:
            return weakref.ref(self._twin(value(), depth))
        if depth < _DEEPEST_OBJECT and _is_plain_object(value):
            cls: Any = type(value)
            twin = self._remember(value, cls.__new__(cls))
            vars(twin).update({k: self._twin(v, depth + 1) for k, v in vars(value).items()})
            return twin
        return value

    def _remember(self, original: Any, twin: Any) -> Any:
        self._twins[id(original)] = (original, twin)  # Kept alive, so that its id is not reused.
        return twin

    def _module(self, module: nn.Module) -> Any:
        if (inner := unwrap(module)) is not module:
            return self._twin(inner, 0)
        _require_probeable(module)
        twin = self._remember(module, object.__new__(type(module)))
        state = vars(twin)
        for name, value in vars(module).items():
            if name in private.MODULE_REGISTRIES:
                state[name] = {key: self._twin(item, 0) for key, item in value.items()}
            elif private.holds_hooks(name, value):
                state[name] = collections.OrderedDict()
            elif name != private.MODULE_CALL:
                state[name] = self._twin(value, 0)
        state[private.MODULE_CALL] = functools.partial(self._call, twin, self._own_hooks(module))
        if private.is_batch_norm(module):
            twin.training = False  # Training needs several samples, and SyncBatchNorm other ranks.
        return twin

    def _own_hooks(self, module: nn.Module) -> list[Any]:
        """The hooks with which torch computes a weight: weight norm, spectral norm, pruning."""
        own = []
        for hook in private.input_hooks(module):
            if type(hook).__module__.startswith("torch.nn.utils"):
                own.append(hook)
            else:
                self.skips_input_hooks = True
        return own

    def _call(self, twin: nn.Module, hooks: list[Any], /, *args: Any, **kwargs: Any) -> Any:
        lazy: Any = twin
        if isinstance(twin, LazyModuleMixin) and lazy.has_uninitialized_params():
            lazy.initialize_parameters(*args, **kwargs)
        for hook in hooks:
            hook(twin, args)
        return self._run(twin, args, kwargs)

    def _tensor(self, tensor: torch.Tensor, depth: int) -> torch.Tensor:
        _require_probeable(tensor)
        if is_lazy(tensor):
            blank: Any = type(tensor)
            return blank(requires_grad=False, device=tensor.device, dtype=tensor.dtype)  # type: ignore[no-any-return]
        is_parameter = isinstance(tensor, nn.Parameter)
        # Buffers are copied, because some kernels update them without saying so.
        if not is_parameter and depth == 0 and tensor.numel() <= _MOST_ELEMENTS_COPIED:
            return tensor.detach().clone()
        self._shared.add(_address(tensor))
        if type(tensor) not in (torch.Tensor, nn.Parameter):
            return tensor  # A subclass, such as a quantised weight, may not survive a rebuild.
        twin = nn.Parameter(tensor.detach(), False) if is_parameter else tensor.detach()
        vars(twin).update(vars(tensor))
        self._shared.add(_address(twin))
        return twin

    def _container(self, container: Any, depth: int) -> Any:
        large = len(container) > _MOST_ITEMS_ENTERED
        if type(container) is tuple:
            return container if large else tuple(self._twin(item, depth) for item in container)
        try:
            twin = self._remember(container, copy.copy(container))
            if not large and not isinstance(container, set):
                items = container.items() if isinstance(container, dict) else enumerate(container)
                for key, item in items:
                    twin[key] = self._twin(item, depth)
        except (TypeError, KeyError, RuntimeError):  # A frozen or otherwise unusual subclass.
            return self._remember(container, container)
        return twin

    def _callable(self, function: Any, depth: int) -> Any:
        """Point a stored method, partial or closure at the twin instead of the real model."""
        if isinstance(function, types.MethodType):
            owner = self._twin(function.__self__, depth)
            return types.MethodType(self._twin(function.__func__, depth), owner)
        if isinstance(function, functools.partial):
            inner, args, kwargs = self._twin(
                (function.func, function.args, function.keywords), depth
            )
            return functools.partial(inner, *args, **kwargs)
        closure, scope = function.__closure__ or (), function.__globals__
        # As in `lambda output, y: bce(output, y) + dice(output, y)` at the top of a script.
        modules = [n for n in function.__code__.co_names if isinstance(scope.get(n), nn.Module)]
        if not closure and not modules:
            return function
        cells = tuple(types.CellType() for _ in closure)
        scope = dict(scope) if modules else scope
        twin = types.FunctionType(function.__code__, scope, None, function.__defaults__, cells)
        twin.__kwdefaults__ = function.__kwdefaults__
        vars(self._remember(function, twin)).update(vars(function))
        for name in modules:
            scope[name] = self._twin(scope[name], depth)
        for cell, original in zip(cells, closure, strict=True):
            with contextlib.suppress(ValueError):  # The variable is not yet assigned.
                cell.cell_contents = self._twin(original.cell_contents, depth)
        return twin


def _require_probeable(part: object) -> None:
    if isinstance(part, getattr(torch.jit, "ScriptModule", ())):
        raise UnprobeableError("TorchScript hides its operations")
    if isinstance(part, nn.Module) and not private.knows_module(part):
        raise UnprobeableError(f"torch {torch.__version__} keeps a module's hooks in a new way")
    if isinstance(part, nn.Module) and hasattr(type(part), "__del__"):
        raise UnprobeableError(f"discarding a twin would run {type(part).__name__}.__del__")
    if any(cls.__module__.startswith(_SHARDING) for cls in type(part).__mro__):
        raise UnprobeableError("it is sharded over several processes")


def _is_plain_object(value: object) -> bool:
    """Whether its attributes are all there is to it, as with a configuration or a meter."""
    cls = type(value)
    if cls is types.SimpleNamespace:
        return True
    return (
        cls.__new__ is object.__new__
        and not hasattr(cls, "__del__")
        and not any(vars(base).get("__slots__") for base in cls.__mro__)
        and bool(getattr(value, "__dict__", None))
    )


def _address(tensor: torch.Tensor) -> int:
    try:
        return tensor.untyped_storage().data_ptr() or id(tensor)
    except (RuntimeError, ValueError):  # Sparse, lazy and wrapper tensors have no storage.
        return id(tensor)
