"""LaTeX that needs only graphicx and booktabs, and in which users' text stays text."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import islice

from pylatexenc.latexencode import unicode_to_latex

from hwqnn.report.exhibits import Table
from hwqnn.report.methods import Methods
from hwqnn.report.references import Reference

_OWN = {
    "p\u0303": r"$\tilde{p}$",
    "²": r"\textsuperscript{2}",
    "−": "$-$",
    "|": r"\textbar{}",
    # After the end of a table's row, LaTeX takes these two for options.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "`": r"\textasciigrave{}",
}
# Beside these, letters with the accents below. The rest would need a font encoding or another package.
_SYMBOLS = set("ßøØæÆłŁœŒ±×°µ·–—‘’“”…≤≥αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ")
_ACCENTS = set("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327")
_ROWS_A_PAGE = 40  # a float cannot break, and this many fit a page with their caption
_MOST_ROWS = 400  # ten pages; the CSV has every row
_LONGEST_CELL = 80


def escaped(text: str) -> str:
    """A character that plain LaTeX cannot set is given by its code, as [U+4E2D]."""
    pieces = re.findall("p\u0303|.", unicodedata.normalize("NFC", text), re.DOTALL)
    return re.sub("-(?=-)", "-{}", "".join(map(_character, pieces)))


@cache
def _character(character: str) -> str:
    if character in _OWN:
        return _OWN[character]
    if character.isspace():
        return " "
    base, *marks = list(unicodedata.normalize("NFD", character))
    if character in _SYMBOLS or (base.isascii() and base.isprintable() and set(marks) <= _ACCENTS):
        written = unicode_to_latex(
            character, replacement_latex_protection="braces", unknown_char_warning=False
        )
        if written.isascii():
            return written
    return f"{{[}}U+{ord(character):04X}{{]}}"


def table(name: str, content: Table) -> str:
    """As floats across both columns, one for each page's worth of rows."""
    rows = [
        " & ".join(escaped(f"{' '.join(parts).strip():.{_LONGEST_CELL}}") for parts in row) + r" \\"
        for row in islice(content.cells(), _MOST_ROWS)
    ]
    caption = escaped(content.caption)
    if len(content.rows) > _MOST_ROWS:
        caption += f" These are the first {_MOST_ROWS} of {len(content.rows):,} rows."
    lines = []
    for first in range(0, len(rows), _ROWS_A_PAGE):
        lines += [
            r"\begin{table*}[tp]",
            r"\centering",
            r"\caption{Continued.}" if first else rf"\caption{{{caption}}}\label{{tab:{name}}}",
            r"\smallskip\small",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{''.join('r' if column.form else 'l' for column in content.columns)}}}",
            r"\toprule",
            " & ".join(escaped(column.heading) for column in content.columns) + r" \\",
            r"\midrule",
            *rows[first : first + _ROWS_A_PAGE],
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table*}",
        ]
    return "\n".join([*lines, ""])


def figure(name: str, caption: str, *, wide: bool = False) -> str:
    """A float for `figures/NAME.pdf`, which shrinks only where it would not fit."""
    kind = "figure*" if wide else "figure"
    lines = [
        rf"\begin{{{kind}}}[tp]",
        r"\centering",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\includegraphics{{figures/{name}.pdf}}}}",
        rf"\caption{{{escaped(caption)}}}\label{{fig:{name}}}",
        rf"\end{{{kind}}}",
    ]
    return "\n".join([*lines, ""])


def paragraph(methods: Methods) -> str:
    parts = (rf"~\cite{{{p.key}}}" if isinstance(p, Reference) else escaped(p) for p in methods.parts)
    return "".join(parts).strip() + "\n"


def bibliography(references: Iterable[Reference]) -> str:
    """For BibTeX."""
    entries = []
    for key, authors, title, source, year in references:
        fields = {"author": escaped(authors), "title": f"{{{title}}}", "journal": source, "year": year}
        lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items())
        entries.append(f"@article{{{key},\n{lines}}}\n")
    return "\n".join(entries)


def document(title: str, floats: Sequence[str], methods: Methods, cautions: Sequence[str]) -> str:
    """Shows the methods and the files named in `floats`, with no need of BibTeX."""
    lines = [
        r"\documentclass[twocolumn]{article}",
        r"\usepackage[textwidth=7in,textheight=9.2in,columnsep=0.25in]{geometry}",
        r"\usepackage{booktabs,graphicx}",
        rf"\title{{{escaped(title)}}}\author{{}}\date{{}}",
        r"\sloppy",
        r"\begin{document}",
        r"\maketitle",
        r"\section*{Methods}",
        r"\input{methods}",
    ]
    if cautions:
        lines += [r"\section*{Cautions}", *(escaped(caution) + r"\par" for caution in cautions)]
    lines += [rf"\input{{{name}}}" for name in floats]
    if methods.references:
        lines.append(r"\begin{thebibliography}{9}")
        lines += [rf"\bibitem{{{each.key}}} {escaped(str(each))}" for each in methods.references]
        lines.append(r"\end{thebibliography}")
    return "\n".join([*lines, r"\end{document}", ""])
