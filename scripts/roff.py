"""Turns the manual's Markdown and the commands' help into the macros of man(7)."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

_FONTS = {"code_inline": "B", "strong": "B", "em": "I"}
# Roff would give these a meaning, or print typographic ones that cannot be pasted into a shell.
_ESCAPES = {"\\": r"\e", "-": r"\-", "'": r"\(aq", "`": r"\(ga", '"': r"\(dq", "~": r"\(ti", "^": r"\(ha"}


def escape(text: str) -> str:
    return "".join(_ESCAPES.get(each, each) if each.isascii() else rf"\[u{ord(each):04X}]" for each in text)


def from_markdown(text: str) -> Iterator[str]:
    """The first two levels of headings become sections. A table becomes a list, which fits any terminal."""
    for block in SyntaxTreeNode(MarkdownIt().enable("table").parse(text)).children:
        yield from _block(block)


def from_help(text: str) -> Iterator[str]:
    """Help is laid out for a wide terminal. Its prose and its pairs of term and meaning are set free to wrap."""
    for paragraph in text.split("\n\n"):
        yield ".PP"
        if paragraph.startswith("examples:"):
            yield from _verbatim(paragraph.partition("\n")[2])
            continue
        lines = re.sub(r"^usage: ", "       ", paragraph).splitlines()
        for line in lines:
            term, *meaning = re.split(r" {2,}", line.strip(), maxsplit=1)
            if not line.startswith(" "):
                yield rf"\&{escape(line)}"
            elif line.startswith(" " * 12):
                yield rf"\&{escape(line.strip())}"
            else:
                yield from (".TP", rf"\fB{escape(term)}\fR", rf"\&{escape(''.join(meaning))}")


def _block(node: SyntaxTreeNode) -> Iterator[str]:
    match node.type:
        case "heading" if node.tag in ("h1", "h2"):
            yield f".SH {escape(node.children[0].content.replace('`', '').upper())}"
        case "heading":
            yield f".SS {_inline(node)}"
        case "paragraph":
            yield from (".PP", rf"\&{_inline(node)}")
        case "fence" | "code_block":
            yield from (".PP", ".RS 2", *_verbatim(node.content), ".RE")
        case "bullet_list" | "ordered_list":
            for number, item in enumerate(node.children, 1):
                yield r".IP \(bu 2" if node.type == "bullet_list" else f".IP {number}. 3"
                yield rf"\&{_inline(item.children[0])}"
                for rest in item.children[1:]:
                    yield from (".RS", *_block(rest), ".RE")
        case "table":
            head, body = node.children
            yield from _table([[_inline(cell) for cell in row.children] for row in (*head.children, *body.children)])
        case _:
            raise ValueError(f"a man page cannot show Markdown's {node.type}")


def _table(rows: list[list[str]]) -> Iterator[str]:
    (_, *headings), *body = rows
    for term, *cells in body:
        yield from (".TP", rf"\&{term}")
        for heading, cell in zip(headings, cells, strict=True):
            labelled = len(cells) > 1 and heading not in ("", "meaning")
            if cell:
                yield from (rf"\fI{heading}:\fR {cell}" if labelled else rf"\&{cell}", ".br")


def _inline(node: SyntaxTreeNode) -> str:
    if node.type in ("softbreak", "hardbreak"):
        return " "
    text = "".join(map(_inline, node.children)) if node.children else escape(node.content)
    return rf"\f{_FONTS[node.type]}{text}\fR" if node.type in _FONTS else text


def _verbatim(text: str) -> Iterator[str]:
    yield from (".EX", *(rf"\&{escape(line)}" for line in text.splitlines()), ".EE")
