"""The look that all plots share, and turning one into a file's bytes. No display and no home directory is needed."""

from __future__ import annotations

import io
import logging
import os
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Without the date, the same data gives the same bytes.
METADATA: dict[str, dict[str, None]] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
WIDTH_INCHES = 7.0
PANEL_INCHES = 1.6
# Okabe and Ito's colours, which readers with a colour deficiency can tell apart.
BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY = "#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9"
GREY, PALE = "#555555", "#dddddd"

_MAX_TITLE_CHARACTERS = 90
_STYLE: dict[str, Any] = {
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.linewidth": 0.6,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 9,
    "figure.titlesize": 10,
    "font.size": 8.5,
    "grid.color": "#e8e8e8",
    "grid.linewidth": 0.5,
    "legend.frameon": False,
    "lines.linewidth": 1.0,
    "patch.linewidth": 1.0,
    "pdf.fonttype": 42,
    "savefig.dpi": 200,
    "svg.fonttype": "none",
    "svg.hashsalt": "netconfig",
    # A file's name may hold dollar signs.
    "text.parse_math": False,
}


def render(draw: Callable[[Figure], None], title: str, image_format: str) -> bytes:
    with _configuration_directory(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        logging.getLogger("matplotlib").setLevel(logging.ERROR)
        from matplotlib import style
        from matplotlib.figure import Figure

        # From the defaults, so that a matplotlibrc cannot hand the title to TeX.
        with style.context(["default", _STYLE]):
            figure = Figure(layout="constrained")
            draw(figure)
            if title:
                figure.suptitle(_shortened(title))
            image = io.BytesIO()
            figure.savefig(image, format=image_format, metadata=METADATA[image_format])
    return image.getvalue()


def panels(figure: Figure, rows: int, columns: int = 1) -> list[list[Axes]]:
    """Return rows of panels over one horizontal axis."""
    figure.set_size_inches(WIDTH_INCHES, 0.9 + PANEL_INCHES * max(rows, 1.25))
    return [list(row) for row in figure.subplots(rows, columns, sharex=True, squeeze=False)]


def time_text(seconds: float) -> str:
    return f"{float(f'{seconds:.3g}'):g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def from_zero(axes: Axes) -> None:
    top = axes.dataLim.y1
    axes.set_ylim(0, top * 1.08 if top > 0 else 1)


def _shortened(title: str) -> str:
    title = "".join(character if character.isprintable() else "?" for character in title)
    half = _MAX_TITLE_CHARACTERS // 2
    return title if len(title) <= _MAX_TITLE_CHARACTERS else f"{title[: half - 3]}...{title[-half:]}"


@contextmanager
def _configuration_directory() -> Iterator[None]:
    """Give matplotlib a directory for its font cache, since a sliver may have neither a home nor an account."""
    if os.environ.get("MPLCONFIGDIR") or os.access(os.path.expanduser("~"), os.W_OK):
        yield
        return
    with tempfile.TemporaryDirectory(prefix="netconfig-plot-") as directory:
        os.environ["MPLCONFIGDIR"] = directory
        try:
            yield
        finally:
            del os.environ["MPLCONFIGDIR"]
