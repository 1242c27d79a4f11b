"""Numbers as people write them. They are read exactly, so that nothing is lost before their dtype is known."""

from __future__ import annotations

import decimal
import re
from decimal import Decimal
from typing import Literal, TypeAlias

DecimalMark: TypeAlias = Literal["point", "comma"]

_PLAIN = re.compile(r"[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|inf|infinity|nan)", re.ASCII | re.IGNORECASE)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,' \u00a0\u202f\u2019])\d{3}(?:\1\d{3})*(?:\.\d*)?", re.ASCII)
_TRUTHS = {"true": Decimal(1), "false": Decimal(0)}
_SWAP_MARKS = str.maketrans(",.", ".,")


def read_number(text: str, mark: DecimalMark | None = None) -> Decimal | None:
    """None if it is not one. Only if the decimal mark is known may the thousands be set apart."""
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    if mark == "comma":
        text = text.translate(_SWAP_MARKS)
    if _PLAIN.fullmatch(text):
        try:
            return Decimal(text)
        except decimal.InvalidOperation:  # Its exponent has some twenty digits.
            return None
    if mark is not None and (grouped := _GROUPED.fullmatch(text)):
        return Decimal(text.replace(grouped[1], ""))
    return _TRUTHS.get(text.lower())


def quoted(text: str) -> str:
    """For a message."""
    return repr(text if len(text) <= 40 else f"{text[:37]}...")
