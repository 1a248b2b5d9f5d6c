"""Sections as one HTML page that needs no other file, no script and no network."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from html import escape

from voxsieve.commands.console import printable
from voxsieve_train.report.drawing import svg
from voxsieve_train.report.sections import Plot, Section, Table

_SMALL_COLUMNS, _SMALL_ROWS = 6, 20  # A larger table takes the page's whole width.
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1c1c; background: #fff; max-width: 72rem;
       margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.6rem } h2 { font-size: 1.1rem; margin: 0 0 .4rem }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .1rem 1rem }
dt, p { color: #555 } dd { margin: 0; overflow-wrap: anywhere }
td.text { overflow-wrap: break-word; max-width: 12rem } .large { grid-column: 1 / -1 }
main { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(30rem, 100%), 1fr));
       gap: 2rem 3rem; margin-top: 2rem }
section { overflow-x: auto } img { width: 100% } p { font-size: .9rem; margin: .4rem 0 }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .5rem; text-align: right; border-bottom: 1px solid #ddd }
th { border-color: #888 } .text { text-align: left }
"""


def _text(text: str) -> str:
    return escape(printable(text))


def html(title: str, inputs: Mapping[str, str], sections: Sequence[Section]) -> str:
    """`inputs` says what was measured."""
    listed = "".join(f"<dt>{_text(key)}</dt><dd>{_text(value)}</dd>" for key, value in inputs.items())
    body = "\n".join(_table(s) if isinstance(s, Table) else _image(s) for s in sections)
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{_text(title)}</title><style>{_STYLE}</style></head>\n"
        f"<body><h1>{_text(title)}</h1><dl>{listed}</dl>\n<main>{body}</main></body></html>\n"
    )


def _table(table: Table) -> str:
    kinds = [' class="text"' if table.is_text(column) else "" for column in range(len(table.columns))]

    def row(tag: str, cells: Sequence[str]) -> str:
        inner = "".join(
            f"<{tag}{kind}>{_text(cell)}</{tag}>" for kind, cell in zip(kinds, cells, strict=True)
        )
        return f"<tr>{inner}</tr>"

    rows = row("th", table.columns) + "".join(row("td", cells) for cells in table.cells())
    content = f"<table>{rows}</table>" if table.rows else "<p>None.</p>"
    size = ' class="large"' if len(table.columns) > _SMALL_COLUMNS or len(table.rows) > _SMALL_ROWS else ""
    return f"<section{size}><h2>{_text(table.title)}</h2>{content}<p>{_text(table.note)}</p></section>"


def _image(plot: Plot) -> str:
    source = f"data:image/svg+xml;base64,{b64encode(svg(plot)).decode()}"
    return f'<section><img alt="{_text(plot.title)}" src="{source}"></section>'
