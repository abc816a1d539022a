"""The base of all that crosses the backend's socket: an object with typed fields, which travels as JSON.

It stands in for `dataclasses`, since importing that module and making its classes would double the command's time.
"""

import json
from collections.abc import Callable
from functools import cache
from types import UnionType
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, Union, get_args, get_origin

if TYPE_CHECKING:
    from typing_extensions import Self, dataclass_transform
else:

    def dataclass_transform(**_):
        return lambda cls: cls


Json = dict[str, Any]
T = TypeVar("T")


class _Empty:
    def __init__(self, make: Callable[[], object]) -> None:
        self._make = make

    def __get__(self, *_: object) -> object:
        return self._make()


def empty(make: Callable[[], T]) -> T:
    """Give a field a default list or dict that no two records share."""
    default: Any = _Empty(make)
    return default  # type: ignore[no-any-return]


@dataclass_transform(kw_only_default=True)
class Record:
    """A snapshot whose annotations are its fields.

    A field with a default is in the JSON only if it was given. `Annotated[A, B]` is an A in Python, and a B in JSON.
    """

    def __init__(self, /, **fields: object) -> None:
        required = _layout(type(self)).required
        if not required <= fields.keys():
            raise TypeError(f"a {type(self).__name__} needs {', '.join(sorted(required.difference(fields)))}")
        self.__dict__ = fields

    @classmethod
    def field_types(cls) -> dict[str, Any]:
        return _layout(cls).types

    @classmethod
    def required_fields(cls) -> frozenset[str]:
        return _layout(cls).required

    @classmethod
    def from_dict(cls, fields: Json) -> "Self":
        """Read what `to_dict` gives. Fields that a later release has added are kept as they are."""
        nested = {name: read(fields[name]) for name, read in _layout(cls).readers.items() if name in fields}
        return cls(**fields | nested)

    def to_dict(self) -> dict[str, Any]:
        """Return a copy of the record as `--json` prints it."""
        copy: Json = json.loads(json.dumps(self, default=json_fields))
        return copy

    def replace(self, **changes: object) -> "Self":
        """Return a copy with other values for some fields."""
        return type(self)(**vars(self) | changes)

    def _json_fields(self) -> Json:
        return vars(self)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={getattr(self, name)!r}" for name in self.field_types())
        return f"{type(self).__name__}({shown})"


def json_fields(record: Record) -> Json:
    """Let `json.dumps` write records: pass this as its `default`."""
    return record._json_fields()


def alternatives(hint: Any) -> tuple[Any, ...]:
    """Return the members of a union, or else the type itself."""
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


class _Layout:
    """What a class's annotations come to. It is worked out at the first use, since a command uses few classes."""

    def __init__(self, cls: type[Record]) -> None:
        bases = [base for base in reversed(cls.__mro__) if issubclass(base, Record)]
        hints = {name: hint for base in bases for name, hint in base.__annotations__.items()}
        self.types = {name: hint for name, hint in hints.items() if get_origin(hint) is not ClassVar}
        self.required = frozenset(name for name in self.types if not hasattr(cls, name))
        self.readers = {name: read for name, hint in self.types.items() if (read := _reader(hint))}


_layout: Callable[..., _Layout] = cache(_Layout)


def _reader(hint: Any) -> Callable[[Any], Any] | None:
    """Return what makes the records in a value of this type, or None if it holds none."""
    origin = get_origin(hint)
    if origin is None:
        return hint.from_dict if isinstance(hint, type) and issubclass(hint, Record) else None
    if origin is list and (read_item := _reader(get_args(hint)[0])):
        return lambda items: list(map(read_item, items))
    if origin is dict and (read_value := _reader(get_args(hint)[1])):
        return lambda values: {key: read_value(value) for key, value in values.items()}
    if len(alternatives(hint)) > 1 and (read_first := _reader(get_args(hint)[0])):
        return lambda value: None if value is None else read_first(value)
    return None
