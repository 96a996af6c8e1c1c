"""Text, numbers, names and the report's tables as LaTeX that needs no package but booktabs."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from pylatexenc.latexencode import unicode_to_latex

from ..report.blocks import (
    DIGIT_SPACE,
    NO_BREAK,
    Mono,
    Numeric,
    Strong,
    Table,
    Text,
    plain,
    prose,
    spans,
    visible,
    without_remarks,
)

MOST_LINES = 40
"""Of one tabular, which cannot break across pages. A longer table is set as several."""
_LINE = 40
"""Letters across a table in a narrow column, about, less what its ragged cells waste."""
_SIGNS = r"- \leq \geq \neq \approx \pm \times \infty"
_ESCAPES = {
    **{character: f"\\{character}" for character in "%&#{}_$"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",  # babel makes the character itself a command
    # After the end of a row these would be read as its options, and a backtick forms ligatures.
    **{character: f"{{{character}}}" for character in "[*"},
    "`": "{}`{}",
    NO_BREAK: "~",
    **{sign: rf"\ensuremath{{{command}}}" for sign, command in zip("−≤≥≠≈±×∞", _SIGNS.split(), strict=True)},
}
_LONE_GREEK = re.compile("(?<![\u0370-\u03ff])[α-ωΔΣΩ](?![\u0370-\u03ff])")
_NUMBER = re.compile(r"(?<![^\s(])([-+]inf|-?\d+(?:\.\d+)?(?:e[-+]\d+)?)(?![^\s);,])")
_PLAIN_IN_NAMES = "-+*/=<>()[].,:;|_'!?"


def _character(text: str, place: int) -> str:
    character = text[place]
    if character in _ESCAPES:
        return _ESCAPES[character]
    if character.isascii():
        # Two of these in a row would be set as one dash or quotation mark.
        doubled = character in "-'," and text[place + 1 : place + 2] == character
        return rf"{character}\kern0pt{{}}" if doubled else character
    if _LONE_GREEK.match(text, place):  # a symbol, and no part of a Greek word
        return unicode_to_latex(character)
    return rf"\preregchar{{{character}}}{{{ord(character):04X}}}"


def text(raw: str) -> str:
    """Any text, so that it prints as it is typed, with characters that could reorder it spelt out."""
    shown = re.sub("[\t\n]", " ", visible(raw))
    return "".join(_character(shown, place) for place in range(len(shown)))


def number(shown: str) -> str:
    """A number as the terminal shows it, such as `-1.5e-07` or `+inf`, for text or for mathematics."""
    digits, _, exponent = shown.replace("inf", r"\infty").partition("e")
    if exponent:
        digits += rf"\times10^{{{int(exponent)}}}"
    return rf"\ensuremath{{{{{digits}}}}}"  # within braces, no line breaks


def markup(cell: Text) -> str:
    parts = []
    for span in spans(cell):
        if isinstance(span, Numeric):
            pieces = enumerate(_NUMBER.split(span.text))
            parts += [number(piece) if place % 2 else text(piece) for place, piece in pieces]
        elif isinstance(span, Mono | Strong):
            parts.append(rf"\{'texttt' if isinstance(span, Mono) else 'textbf'}{{{text(span.text)}}}")
        else:
            parts.append(text(plain(span)))
    return "".join(parts)


def formattable(exact: float, shown: str) -> str:
    """A number to which the paper may give a format, such as per cent. With none it is as `shown`."""
    if not math.isfinite(exact):
        return number(shown)
    return rf"\preregnumber{{{exact:z.{max(10, len(shown))}g}}}{{{shown}}}{{{number(shown)}}}"


def paragraphs(texts: Iterable[str]) -> str:
    """With room to stretch, since a narrow column cannot break a digest or a name."""
    body = "\n\n".join(markup(prose(paragraph)) for paragraph in texts)
    return f"\\begin{{sloppypar}}\n{body}\n\\end{{sloppypar}}\n"


def name(raw: str) -> str:
    """A text as part of a macro's name. Two texts never give the same, and none gives `@@` or ends in `@`.

    A character that TeX would act on or drop stands as `@`, its code in hexadecimal, and `;`.
    """
    parts = []
    for place, character in enumerate(raw):
        lone_space = character == " " and 0 < place < len(raw) - 1 and raw[place - 1] != " "
        lone_caret = character == "^" and raw[place - 1 : place] != "^"  # TeX reads ^^5c as a backslash
        if character.isalnum() or character in _PLAIN_IN_NAMES or lone_space or lone_caret:
            parts.append(character)
        else:
            parts.append(f"@{ord(character):X};")
    return "".join(parts)


def _breakable(cell: str) -> str:
    """A narrow cell must be able to break its first word, and a long name at its joints."""
    return r"\raggedright\hskip0pt{}" + re.sub(r"(\\_|/)", r"\1\\allowbreak\\hskip0pt{}", cell)


def _line(cells: Sequence[Text], columns: int, size: str = r"\footnotesize ") -> str:
    """A single cell runs across the table."""
    line = " & ".join(_breakable(markup(cell)) for cell in cells)
    if len(cells) == 1:
        line = rf"\multicolumn{{{columns}}}{{@{{}}p{{\linewidth}}@{{}}}}{{{size}{line}}}"
    return rf"{line}\tabularnewline"


def _lines(group: Iterable[Sequence[Text]]) -> Iterator[Sequence[Text]]:
    """Its rows, with each remark as a line of its own."""
    for row in group:
        cells, remarks = zip(*map(without_remarks, row), strict=True)
        yield cells
        yield from ([prose(remark)] for of_cell in remarks for remark in of_cell)


def table(title: str, columns: dict[str, float], groups: Iterable[Iterable[Sequence[Text]]]) -> str:
    """A table as wide as the line, of rows in groups. `columns` has each heading with its share of the width.

    Each part of a long table repeats the title, so that none is seen without the standing that it may give.
    """
    shares, size = list(columns.values()), len(columns)
    room = rf"(\linewidth-{2 * (size - 1)}\tabcolsep)"
    layout = "".join(rf"p{{\dimexpr{room}*{round(share * 100)}/100\relax}}" for share in shares)
    head = [rf"\par\noindent\begin{{tabular}}{{@{{}}{layout}@{{}}}}", r"\toprule"]
    head += [_line([title], size, ""), _line(list(columns), size), r"\midrule"]
    parts, used = [list[str]()], 0
    for group in groups:
        for place, cells in enumerate(_lines(group)):
            widths = zip(cells, shares if cells[1:] else [1.0], strict=True)
            height = max(1 + int(len(plain(cell)) / (share * _LINE)) for cell, share in widths)
            if parts[-1] and used + height > MOST_LINES:
                parts, used = [*parts, []], 0
            elif parts[-1] and not place:
                parts[-1].append(r"\addlinespace")
            parts[-1].append(_line(cells, size))
            used += height
    foot = [r"\bottomrule", r"\end{tabular}\par"]
    return "\n\\medskip\n".join("\n".join([*head, *part, *foot]) for part in parts) + "\n"


def _stacked(heading: str) -> str:
    """A heading that is wider than a number, in lines that end at the joints of its words."""
    lines = [""]
    for word in re.split(r"(?<=\\_)|(?<=[ /])", heading):
        if lines[-1] and len(lines[-1] + word) > 11:
            lines.append("")
        lines[-1] += word
    if len(lines) == 1:
        return heading
    return r"\begin{tabular}[b]{@{}r@{}}" + r"\tabularnewline ".join(lines) + r"\end{tabular}"


def _fitted(rows: Sequence[Sequence[str]], columns: range) -> str:
    """The first column and these. If LaTeX finds them too wide, it sets each half of them by itself."""

    def tabular(first: str, name: Callable[[str], str], heading: Callable[[str], str]) -> str:
        cells = [[name(row[0]), *(row[i] for i in columns)] for row in rows]
        cells[0][1:] = map(heading, cells[0][1:])
        header, *lines = (" & ".join(row) + r"\tabularnewline" for row in cells)
        opening = rf"\begin{{tabular}}{{@{{}}{first}{'r' * len(columns)}@{{}}}}\toprule"
        return "\n".join([opening, header, r"\midrule", *lines, r"\bottomrule\end{tabular}"])

    whole = tabular("l", str, _stacked)
    if len(columns) == 1:  # nothing is left to split, so the names wrap
        half_line = r"{0.45\linewidth}"
        wrapped = tabular(
            f"p{half_line}", _breakable, lambda cell: rf"\parbox[b]{half_line}{{{_breakable(cell)}}}"
        )
        parts = rf"\par\noindent{wrapped}\par\medskip"
    else:
        half = (len(columns) + 1) // 2
        parts = _fitted(rows, columns[:half]) + _fitted(rows, columns[half:])
    return f"\\preregfit{{{whole}}}%\n{{{parts}}}%\n"


def _mean(cell: Text) -> str:
    """A mean, which may be bold, and after it any spread in small type."""
    mean, *spread = spans(cell)
    digits = plain(mean).replace("inf", r"\infty")
    if isinstance(mean, Strong):
        digits = rf"\mathbf{{{digits}}}"
    if spread:
        small = plain(spread[0]).replace(" ± ", r"\pm\,").replace(DIGIT_SPACE, r"\phantom{0}")
        digits += rf"\,{{\scriptstyle{small}}}"
    return f"${digits}$" if digits else "--"


def results_table(results: Table, note: str) -> str:
    """A table of means in as few parts as fit the line, with a note under them."""
    rows = [
        list(map(text, results.header)),
        *([markup(first), *map(_mean, rest)] for first, *rest in results.rows),
    ]
    if len(rows) < len(rows[0]):  # of the arms and the levels, those that are more run down the page
        rows = [list(column) for column in zip(*rows, strict=True)]
        rows[0][0] = ""
    header, *body = rows
    size = math.ceil(len(body) / math.ceil(len(body) / MOST_LINES))
    pages = (body[start : start + size] for start in range(0, len(body), size))
    parts = "".join(_fitted([header, *page], range(1, len(header))) for page in pages)
    return rf"{{\footnotesize\setlength\tabcolsep{{3.5pt}}{parts}\noindent{_breakable(text(note))}\par}}" "\n"
