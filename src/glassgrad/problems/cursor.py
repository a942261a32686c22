"""The parser's place among the tokens, and what to say about a token that does not belong."""

from __future__ import annotations

from glassgrad.core.errors import InputError
from glassgrad.problems.text import Span
from glassgrad.problems.tokens import Token


class Cursor:
    def __init__(self, tokens: list[Token]) -> None:
        last = tokens[-1].span
        # Two ends, so that looking one token ahead is always safe.
        self.tokens = [*tokens, *[Token("end", Span(last.text, last.end, last.end))] * 2]
        self.at = 0

    @property
    def last(self) -> Token:
        return self.tokens[self.at - 1]

    @property
    def next(self) -> Token:
        return self.tokens[self.at]

    @property
    def after_next(self) -> Token:
        return self.tokens[self.at + 1]

    def take(self, *kinds: str) -> Token | None:
        if self.next.kind not in kinds:
            return None
        self.at += 1
        return self.last

    def expect(self, kind: str) -> Token:
        if token := self.take(kind):
            return token
        raise self.unexpected()

    def whole_number(self) -> int:
        sign = -1 if self.take("-") else 1
        if self.next.kind != "number" or not self.next.value.is_integer() or self.next.value > 1e9:
            raise self.next.span.error("A whole number such as 0 or 1 is needed here.")
        return sign * int(self.expect("number").value)

    def after_gap(self) -> bool:
        """Whether, in a list, a space alone may have been meant to start the next entry."""
        if self.last.touches(self.next):
            return False
        return self.next.kind not in ("+", "-") or self.next.touches(self.after_next)

    def encloses_a_term(self) -> bool:
        """Whether the [ just taken only groups a sum within a formula, as in -[a + b]."""
        depth, has_sum, at = 0, False, self.at
        while (kind := self.tokens[at].kind) != "]" or depth:
            if not depth and kind in (",", ";"):
                return False
            has_sum |= not depth and kind in ("+", "-") and self.is_infix(at)
            depth += (kind in ("(", "[")) - (kind in (")", "]"))
            at += 1
        before = self.tokens[self.at - 2].kind if self.at > 1 else "end"
        beside = {before, self.tokens[at + 1].kind}
        return has_sum and not beside <= {"end", *"(),;[]"} and not beside & {"@", "ᵀ"}

    def is_infix(self, at: int) -> bool:
        """Whether a sign stands between two terms, as in a - b, and not before one: [a -b]."""
        before, sign, after = self.tokens[at - 1 : at + 2]
        return before.kind != "[" and before.touches(sign) == sign.touches(after)

    def between_rows(self) -> bool:
        return (self.last.kind, self.next.kind) == ("]", "[")

    def check_separators(
        self, commas: list[int], gaps: list[int], is_literal: bool, has_rows: bool
    ) -> None:
        """Refuse a list whose commas and spaces could be read in two ways."""
        tight = [at for at in commas if self.joins_digits(at)]
        following = [str(self.tokens[at].span.to(self.tokens[at + 1].span)) for at in commas]
        is_spaced = any(text[1].isspace() and "\n" not in text for text in following)
        is_mixed = gaps or has_rows or is_spaced
        for at in tight:  # `[0,5, 1,5]`, `[0,5; 1,5]` and `[1,05]`, but not `[4,2,6]`
            before, after = str(self.tokens[at - 1].span), str(self.tokens[at + 1].span)
            if "." not in before + after and (is_mixed or (after[0] == "0" and len(after) > 1)):
                raise self.decimal_comma(at)
        for at in gaps:
            gap = self.tokens[at - 1].span.to(self.tokens[at].span)
            if commas or not is_literal or "\n" in str(gap):
                raise gap.error(
                    "Is this one entry or two? Put commas between entries and [ ] around each "
                    "row, and write a difference as a - b."
                )

    def joins_digits(self, at: int) -> bool:
        before, comma, after = (self.tokens[at + offset] for offset in (-1, 0, 1))
        is_between = (before.kind, comma.kind, after.kind) == ("number", ",", "number")
        return is_between and before.touches(comma) and comma.touches(after)

    def decimal_comma(self, at: int) -> InputError:
        before, after = self.tokens[at - 1].span, self.tokens[at + 1].span
        whole = str(before).replace(".", "")  # 1.000,5
        grouped = f", and thousands as {before}{after}" if len(str(after)) == 3 else ""
        return before.to(after).error(
            f"{before},{after} looks like a decimal comma. Write decimals with a point, as "
            f"{whole}.{after}{grouped}. In a list, put a space after each comma."
        )

    def unexpected(self) -> InputError:
        token = self.next
        if token.kind in (",", ";"):
            for at in range(self.at if token.kind == "," else 1, len(self.tokens) - 2):
                if self.joins_digits(at):
                    return self.decimal_comma(at)
            return token.span.error("Write a vector as [1, 2], and a matrix as [[1, 2], [3, 4]].")
        if token.kind == "=":
            return token.span.error("This is a second =. Put each assignment on its own line.")
        if token.kind == "end":
            return self.last.span.error(f"Something is missing after {self.last.span}.")
        return token.span.error(f"A sign or a comma is missing before {token.span}.")
