"""The scientific libraries, which only the tools need."""

from importlib.util import find_spec

from netconfig.shared.errors import UnavailableError


def require(tool: str, *libraries: str) -> None:
    if missing := [name for name in libraries if find_spec(name) is None]:
        remedy = (
            "install netconfig with its extra, as in pip install '.[tools]', "
            f"or with the service, have the administrator install the distribution's python3-{missing[0]}"
        )
        raise UnavailableError("library_missing", f"'{tool}' needs {' and '.join(missing)}: {remedy}")
