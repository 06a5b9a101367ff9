"""An HTML page that is built as a tree, so that no text can become markup."""

import base64
from xml.etree.ElementTree import Element, SubElement, tostring

from testbed.records.report.facts import Table

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2128; background: white;
       max-width: 78rem; margin: 2rem auto; padding: 0 1rem; }
h1 { margin-bottom: 0; overflow-wrap: anywhere; }
h2 { margin: 2.2rem 0 .3rem; border-bottom: 1px solid #d0d7de; }
p, figcaption { color: #505a66; margin: .3rem 0 .8rem; }
.notice { color: #1c2128; background: #fff4d0; padding: .5rem .8rem; }
.table { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; font-size: 14px; }
th, td { text-align: left; vertical-align: top; padding: .3rem .6rem; }
tr:nth-child(even) { background: #f4f6f8; }
figure { margin: 1rem 0; break-inside: avoid; }
img { max-width: 100%; }
figcaption { font-size: 13px; }
"""


class Page:
    def __init__(self, title: str, mark: str) -> None:
        self._root = Element("html", lang="en")
        head = SubElement(self._root, "head")
        SubElement(head, "meta", charset="utf-8")
        SubElement(head, "meta", name="generator", content=mark)
        SubElement(head, "meta", {"http-equiv": "Content-Security-Policy", "content": _POLICY})
        SubElement(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
        SubElement(head, "title").text = title
        SubElement(head, "style").text = _STYLE
        self._body = SubElement(self._root, "body")
        SubElement(self._body, "h1").text = title

    def section(self, heading: str) -> None:
        SubElement(self._body, "h2").text = heading

    def say(self, text: str, notice: bool = False) -> None:
        SubElement(self._body, "p", {"class": "notice"} if notice else {}).text = text

    def table(self, rows: Table) -> None:
        table = SubElement(SubElement(self._body, "div", {"class": "table"}), "table")
        for number, cells in enumerate(rows):
            row = SubElement(table, "tr")
            for cell in cells:
                SubElement(row, "td" if number else "th").text = cell

    def figure(self, name: str, png: bytes, pdf: bytes) -> None:
        figure = SubElement(self._body, "figure")
        SubElement(figure, "img", src=_inline("image/png", png), alt=name.replace("-", " "))
        caption, file = SubElement(figure, "figcaption"), f"{name}.pdf"
        SubElement(caption, "a", href=_inline("application/pdf", pdf), download=file).text = file

    def html(self) -> bytes:
        return b"<!DOCTYPE html>\n" + tostring(self._root, encoding="utf-8", method="html")


def _inline(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
