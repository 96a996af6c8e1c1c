"""Text, numbers, names and tables as LaTeX that needs no package but booktabs."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from ..report.blocks import Mono, plain, visible
from ..report.words import prose

MOST_LINES = 40
"""Of one tabular, which cannot break across pages. A longer table is set as several."""
_LINE = 40
"""Letters across a table in a narrow column, about, less what its ragged cells waste."""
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
    **{
        character: rf"\ensuremath{{{command}}}"
        for character, command in {
            "−": "-",
            "≤": r"\leq",
            "≥": r"\geq",
            "≠": r"\neq",
            "≈": r"\approx",
            "±": r"\pm",
            "×": r"\times",
            "∞": r"\infty",
        }.items()
    },
}
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho varsigma"
_SYMBOLS = dict(
    zip("αβγδεζηθικλμνξοπρςστυφχψω", f"{_GREEK} sigma tau upsilon phi chi psi omega".split(), strict=True)
)
_SYMBOLS |= {"Δ": "Delta", "Σ": "Sigma", "Ω": "Omega"}
del _SYMBOLS["ο"]  # LaTeX has no command for it
_LONE_GREEK = re.compile("(?<![\u0370-\u03ff])[\u0370-\u03ff](?![\u0370-\u03ff])")
_PLAIN_IN_NAMES = "-+*/=<>()[].,:;|_'!?"


def _character(text: str, place: int) -> str:
    character = text[place]
    if character in _ESCAPES:
        return _ESCAPES[character]
    if character.isascii():
        # Two of these in a row would be set as one dash or quotation mark.
        doubled = character in "-'," and text[place + 1 : place + 2] == character
        return rf"{character}\kern0pt{{}}" if doubled else character
    if character in _SYMBOLS and _LONE_GREEK.match(text, place):  # a symbol, and no part of a Greek word
        return rf"\ensuremath{{\{_SYMBOLS[character]}}}"
    return rf"\preregchar{{{character}}}{{{ord(character):04X}}}"


def text(raw: str) -> str:
    """Any text, so that it prints as it is typed, with characters that could reorder it spelt out."""
    shown = re.sub("[\t\n]", " ", visible(raw))
    return "".join(_character(shown, place) for place in range(len(shown)))


def sentence(raw: str) -> str:
    """Prose, in which a name between backticks is set as code."""
    parts = ((span, text(plain(span))) for span in prose(raw))
    return "".join(rf"\texttt{{{part}}}" if isinstance(span, Mono) else part for span, part in parts)


def number(shown: str) -> str:
    """A number as the terminal shows it, such as `-1.5e-07` or `+inf`, for text or for mathematics."""
    digits, _, exponent = shown.replace("inf", r"\infty").partition("e")
    if exponent:
        digits += rf"\times10^{{{int(exponent)}}}"
    return rf"\ensuremath{{{{{digits}}}}}"  # within braces, no line breaks


def formattable(exact: float, shown: str) -> str:
    """A number to which the paper may give a format, such as per cent. With none it is as `shown`."""
    if not math.isfinite(exact):
        return number(shown)
    return rf"\preregnumber{{{exact:z.{max(10, len(shown))}g}}}{{{shown}}}{{{number(shown)}}}"


def paragraphs(texts: Iterable[str]) -> str:
    """With room to stretch, since a narrow column cannot break a digest or a name."""
    return "\n".join([r"\begin{sloppypar}", "\n\n".join(map(sentence, texts)), r"\end{sloppypar}", ""])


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


class Row(NamedTuple):
    """Cells that are LaTeX already. A row of one cell runs across the table."""

    cells: Sequence[str]
    opens_group: bool = False


def _breakable(cell: str) -> str:
    """A narrow cell must be able to break its first word, and a long name at its joints."""
    return r"\raggedright\hskip0pt{}" + re.sub(r"(\\_|/)", r"\1\\allowbreak\\hskip0pt{}", cell)


def _row_text(row: Row, columns: int) -> str:
    if len(row.cells) == 1:
        line = rf"\multicolumn{{{columns}}}{{@{{}}p{{\linewidth}}@{{}}}}{{{_breakable(row.cells[0])}}}"
    else:
        line = " & ".join(map(_breakable, row.cells))
    return rf"{line}\tabularnewline"


def _height(row: Row, shares: Sequence[float]) -> int:
    lengths = [len(re.sub(r"\\[a-z]+|[{}]", "", cell)) for cell in row.cells]
    widths = [1.0] if len(lengths) == 1 else shares
    return max(
        math.ceil((length or 1) / (width * _LINE)) for length, width in zip(lengths, widths, strict=True)
    )


def _pages(rows: Iterable[Row], shares: Sequence[float]) -> Iterator[list[Row]]:
    page: list[Row] = []
    lines = 0
    for row in rows:
        if page and lines + _height(row, shares) > MOST_LINES:
            yield page
            page, lines = [], 0
        page.append(row)
        lines += _height(row, shares)
    yield page


def table(title: str, columns: dict[str, float], rows: Iterable[Row]) -> str:
    """A booktabs table as wide as the line. `columns` has each heading with its share of the width.

    Each part of a long table repeats the title, so that none is seen without the standing that it may give.
    """
    shares, size = list(columns.values()), len(columns)
    room = rf"(\linewidth-{2 * (size - 1)}\tabcolsep)"
    layout = "".join(rf"p{{\dimexpr{room}*{round(share * 100)}/100\relax}}" for share in shares)
    parts = []
    for page in _pages(rows, shares):
        lines = [rf"\par\noindent\begin{{tabular}}{{@{{}}{layout}@{{}}}}", r"\toprule"]
        lines += [_row_text(Row([title]), size), _row_text(Row(list(columns)), size), r"\midrule"]
        for place, row in enumerate(page):
            if place and row.opens_group:
                lines.append(r"\addlinespace")
            lines.append(_row_text(row, size))
        parts.append("\n".join([*lines, r"\bottomrule", r"\end{tabular}\par"]))
    return "\n\\medskip\n".join(parts) + "\n"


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


def numbers_table(rows: Sequence[Sequence[str]], note: str) -> str:
    """A header and rows that are LaTeX already, in as few parts as fit the line, with a note under them."""
    header, *body = rows
    size = math.ceil(len(body) / math.ceil(len(body) / MOST_LINES)) if body else 1
    pages = (body[start : start + size] for start in range(0, len(body), size))
    parts = "".join(_fitted([header, *page], range(1, len(header))) for page in pages)
    return (
        rf"{{\footnotesize\setlength\tabcolsep{{3.5pt}}%"
        f"\n{parts}"
        rf"\noindent{_breakable(note)}\par}}"
        "\n"
    )
