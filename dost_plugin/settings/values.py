"""Types for values as people write them: `100k`, `80%`, `5m`. Annotate a setting with one of them.

What holds for every field (`off` for an optional one, one string for a list, paths relative to the
file) is in `fields.py`.
"""

import re
from decimal import Decimal
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field


class _NeedsTrust:
    """Marks a setting that a project's file may not set before `dost trust`."""


NEEDS_TRUST = _NeedsTrust()

MULTIPLES = {"k": 1_000, "m": 1_000_000}
SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_UNIT = r"s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?"
_NUMBER = r"\d{1,15}(?:\.\d{1,15})?|\.\d{1,15}"


def _tokens(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    if re.fullmatch(r"\d{1,15}|\d{1,3}(?:[,_'\s]\d{3}){1,4}", text):
        return int(re.sub(r"\D", "", text))
    if match := re.fullmatch(rf"({_NUMBER})\s*([km])", text):
        return int(Decimal(match[1]) * MULTIPLES[match[2]])
    raise ValueError("write a number of tokens, such as 8000, 100k or 1.5M")


def _seconds(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    if re.fullmatch(_NUMBER, text):
        return float(text)
    part = rf"({_NUMBER})\s*({_UNIT})(?![a-z])\s*"
    if re.fullmatch(f"(?:{part})+", text):
        return sum(float(number) * SECONDS[unit[0]] for number, unit in re.findall(part, text))
    raise ValueError("write a duration, such as 30s, 5m, 1h or 30d")


def _share(value: object) -> object:
    if isinstance(value, str):
        match = re.fullmatch(rf"({_NUMBER})\s*(%?)", value.strip())
        value = float(Decimal(match[1]) / (100 if match[2] else 1)) if match else None
    if isinstance(value, int | float) and 0 <= value <= 1:
        return value
    raise ValueError("write a share from 0% to 100%, such as 80% or 0.8")


def _long_enough(seconds: float) -> float:
    if seconds < SECONDS["h"]:  # whoever writes `30` means days, and must not lose their sessions over it
        raise ValueError("write at least an hour, with its unit, such as 12h or 30d")
    return seconds


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"write a valid regular expression ({error})") from error
    return pattern


def _call_pattern(pattern: str) -> str:
    if ("(" in pattern or ")" in pattern) and not re.fullmatch(r"(?s)[^()]+\(.+\)\s*", pattern):
        raise ValueError("write a tool's name, or a name with a pattern such as Bash(terraform *)")
    return pattern


Tokens = Annotated[int, Field(ge=0), BeforeValidator(_tokens, json_schema_input_type=int | str)]
Duration = Annotated[
    float, Field(ge=0, allow_inf_nan=False), BeforeValidator(_seconds, json_schema_input_type=float | str)
]
"""In seconds."""
Retention = Annotated[Duration, AfterValidator(_long_enough)]
Share = Annotated[float, BeforeValidator(_share, json_schema_input_type=float | str)]
# Python cannot interrupt a match, and no check of a pattern's text rules out a runaway one.
Pattern = Annotated[str, NEEDS_TRUST, AfterValidator(_compiles)]
CallPattern = Annotated[str, AfterValidator(_call_pattern)]
