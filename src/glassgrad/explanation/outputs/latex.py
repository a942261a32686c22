"""A document as a whole LaTeX file, for pdflatex, xelatex or lualatex."""

from __future__ import annotations

import itertools
import unicodedata
from collections.abc import Iterator, Sequence

from glassgrad.explanation.document import (
    Block,
    Card,
    Document,
    Equation,
    Heading,
    Paragraph,
    Phrase,
    Table,
    Walk,
)
from glassgrad.explanation.maths.latex import SYMBOLS, Latex

_PREAMBLE = r"""\documentclass[11pt]{article}
\usepackage[margin=22mm]{geometry}
\usepackage{amsmath,array,booktabs,graphicx,iftex}
\ifPDFTeX
  \usepackage[T1]{fontenc}
  \IfFileExists{lmodern.sty}{\usepackage{lmodern}}{}
\else
  \usepackage[no-math]{fontspec}
\fi
\setlength{\parindent}{0pt}
\setlength{\parskip}{6pt}
\setlength{\jot}{5pt}
\setlength{\lineskip}{3pt}
\setlength{\lineskiplimit}{2pt}
\raggedright
\raggedbottom
% Shrinks what is too wide for the line.
\newsavebox{\fitted}
\newcommand{\fit}[1]{\leavevmode\sbox{\fitted}{#1}%
  \ifdim\wd\fitted>\linewidth\resizebox{\linewidth}{!}{\usebox{\fitted}}\else\usebox{\fitted}\fi}
% A table's cell, with room above and below for fractions and matrices.
\newcommand{\cell}[1]{\raisebox{0pt}[\dimexpr\height+3pt][\dimexpr\depth+3pt]{#1}}
"""
_OTHER_SCRIPTS = r"""% A character that no font here has is shown as its code point.
\newcommand{\codepoint}[1]{\mbox{\normalfont\scriptsize[U+#1]}}
\ifPDFTeX
  \newcommand{\glyph}[2]{\ifcsname u8:\detokenize{#2}\endcsname#2\else\codepoint{#1}\fi}
\else
  \IfFontExistsTF{DejaVu Sans}{\newfontfamily\wide{DejaVu Sans}[Scale=0.9]}{\let\wide\relax}
  % For another script, name a font that has it here.
  \IfFontExistsTF{Noto Sans CJK SC}{\newfontfamily\wider{Noto Sans CJK SC}}{\let\wider\relax}
  \newcommand{\glyph}[2]{{\iffontchar\font"#1 \else\wide\fi\iffontchar\font"#1 \else\wider\fi
    \iffontchar\font"#1 #2\else\codepoint{#1}\fi}}
\fi
"""
_SPECIAL = {
    **{char: "\\" + char for char in "#$%&_{}"},
    **{char: rf"\ensuremath{{{command}}}" for char, command in SYMBOLS.items()},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "'": r"\textquotesingle{}",
    "`": r"\textasciigrave{}",
    "−": r"\ensuremath{-}",
}
#: A table is set in pieces of about this many lines, between which a page may break.
_LINES_TOGETHER = 24


class _Maths(Latex):
    def character(self, char: str) -> str:
        if char in SYMBOLS or (char.isascii() and char.isprintable()):
            return super().character(char)
        return rf"\text{{\itshape{_character(char)}}}"


_maths = _Maths()


def write(document: Document) -> str:
    title = rf"{{\LARGE\bfseries {_escaped(document.title)}\par}}"
    body = "\n\n".join([title, *_blocks(document.blocks)])
    preamble = _PREAMBLE + (_OTHER_SCRIPTS if r"\glyph" in body else "")
    return f"{preamble}\\begin{{document}}\n\n{body}\n\n\\end{{document}}\n"


def _blocks(blocks: Sequence[Block]) -> Iterator[str]:
    for block, following in itertools.pairwise([*blocks, None]):
        match block:
            case Heading():
                yield rf"\section*{{{_escaped(block.text)}}}"
            case Paragraph():
                leads_in = isinstance(following, Equation | Table)
                yield _phrase(block.phrase) + (r"\par\nopagebreak" if leads_in else "")
            case Equation():
                yield _equation(block)
            case Table():
                yield from _table(block)
            case Walk():
                yield from _blocks(block.blocks)
            case Card():
                yield rf"\subsubsection*{{{block.label}: {_phrase(block.title)}}}"
                if block.source:
                    lineno, code = block.source
                    yield rf"{{\small Line {lineno}: \texttt{{{_escaped(code)}}}}}\par\nopagebreak"
                yield from _blocks(block.blocks)


def _character(char: str) -> str:
    if char in _SPECIAL:
        return _SPECIAL[char]
    if not char.isprintable():
        return " "
    return char if char.isascii() else rf"\glyph{{{ord(char):04X}}}{{{char}}}"


def _escaped(text: str) -> str:
    return "".join(map(_character, unicodedata.normalize("NFC", text)))


def _phrase(phrase: Phrase, style: str = "") -> str:
    return "".join(
        _escaped(part) if isinstance(part, str) else f"${style}{_maths.write(part)}$"
        for part in phrase
    )


def _equation(equation: Equation) -> str:
    rows = [
        f"&= {_maths.write(line.formula)}"
        + (rf" && \text{{\small\itshape {_escaped(line.note)}}}" if line.note else "")
        for line in equation.lines
    ]
    body = f"{_maths.write(equation.left)} " + " \\\\\n".join(rows)
    return f"\\fit{{\\quad$\\begin{{aligned}}[t]\n{{}}{body}\n\\end{{aligned}}$}}\\par\\smallskip"


def _table(table: Table) -> Iterator[str]:
    def row(cells: Sequence[Phrase]) -> str:
        written = [_phrase(cell, style=r"\displaystyle ") for cell in cells]
        return " & ".join(rf"\cell{{{cell}}}" for cell in written) + r" \\"

    rows = [row(cells) for cells in table.rows]
    heights = [written.count(r"\\") + (r"\frac" in written) for written in rows]
    pieces = [(end - 1) // _LINES_TOGETHER for end in itertools.accumulate(heights)]
    for piece in sorted(set(pieces)):
        lines = [
            rf"\fit{{\begin{{tabular}}[t]{{{'l' * len(table.header)}}}",
            r"\toprule",
            row(table.header),
            r"\midrule",
            *itertools.compress(rows, [at == piece for at in pieces]),
            r"\bottomrule",
            r"\end{tabular}}\par\smallskip",
        ]
        yield "\n".join(lines)
