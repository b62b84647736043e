"""Figures as people read them, the same in the terminal and on the page."""

_UNITS = ((86_400, "day"), (3_600, "hour"), (60, "minute"))


def tokens(count: float) -> str:
    for size, unit in ((1e9, "B"), (1e6, "M"), (1e3, "K")):
        if count >= 0.9995 * size:
            return f"{count / size:.3g}{unit}"
    return f"{count:.0f}"


def dollars(amount: float) -> str:
    return f"{'-' * (amount < 0)}${abs(amount):,.{2 if abs(amount) >= 0.1 or not amount else 4}f}"


def change(saved: float) -> str:
    """For the share that DOST saves."""
    if abs(saved) < 0.0005:
        return "the same"
    return f"{abs(saved):.1%} {'less' if saved > 0 else 'more'}"


def duration(seconds: float) -> str:
    size, unit = next(((s, u) for s, u in _UNITS if seconds >= 2 * s or seconds == s), (1, "second"))
    return counted(round(seconds / size), unit)


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def line(text: str, width: int) -> str:
    text = " ".join(text[: 8 * width].split())
    return text if len(text) <= width else text[: width - 1].rstrip() + "…"
