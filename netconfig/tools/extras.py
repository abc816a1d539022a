"""The scientific libraries, which only the tools need."""

from importlib.util import find_spec

from netconfig.shared.errors import UnavailableError


def require(tool: str, *libraries: str) -> None:
    if missing := [name for name in libraries if find_spec(name) is None]:
        message = (
            f"'{tool}' needs {' and '.join(missing)}: install netconfig with its extra, as in pip install '.[tools]'"
        )
        raise UnavailableError("library_missing", message)
