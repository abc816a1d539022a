"""Ties a service's method to its row in the table of operations."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from netconfig.shared.operations import Reply, Request
from netconfigd.model import Context

Method = Callable[[Context, Any], Any]


def serves(kind: type[Request[Reply]]) -> Callable[[Callable[[Any, Context, Any], Reply | Awaitable[Reply]]], Any]:
    """Mark the method that answers an operation, once its request has been admitted.

    A plain method is one job of the worker's. An `async` one runs on the event loop, and asks for its own jobs.
    """

    def mark(method: Any) -> Any:
        assert method.__annotations__["request"] is kind, f"{method.__qualname__} takes another request"
        method.op = kind.op
        return method

    return mark


def methods_by_op(services: Iterable[object]) -> dict[str, Method]:
    return {
        function.op: getattr(service, name)
        for service in services
        for name, function in vars(type(service)).items()
        if hasattr(function, "op")
    }
