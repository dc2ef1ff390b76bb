"""How a number that missed its budget is put into words."""

from collections.abc import Callable

from todevice.language import _
from todevice.tracing import Count, Modelled
from todevice.tutor.words import limit_text, quote, size_text

_MOST_LINES = 4
_WORTH_NAMING = 0.2  # of the time, for a limit other than the largest


def missed(value: float, limit: float, check_file: str) -> tuple[str, str]:
    """What was seen, with what spent it, and the limit in the same unit."""
    if isinstance(value, Count):
        return _count(value, limit, check_file)
    if isinstance(value, Modelled):
        return _modelled(value, limit)
    return _told_apart(value, limit, _number)


def _count(value: Count, limit: float, check_file: str) -> tuple[str, str]:
    # Rounded sizes could read "saw 1.0 MiB, wanted at most 1.0 MiB".
    rounds = value.is_bytes and size_text(value) != size_text(limit)

    def amount(number: float) -> str:
        if rounds:
            return size_text(number)
        return _("{number} bytes", number=f"{number:,}") if value.is_bytes else f"{number:,}"

    # A hidden check's own source must not reach a feedback page.
    shares = [(line, n) for line, n in value.lines.items() if line.file != check_file]
    shares.sort(key=lambda share: -share[1])
    lines = [
        _("{amount} at {line}", amount=amount(n), line=quote(line))
        for line, n in shares[:_MOST_LINES]
    ]
    if rest := shares[_MOST_LINES:]:
        lines.append(_("{amount} at other lines", amount=amount(sum((n for _, n in rest)))))
    return "\n  ".join([amount(value), *lines]), amount(limit)


def _modelled(value: Modelled, limit: float) -> tuple[str, str]:
    scale, unit = (100, "%") if value.is_share else (1000, " ms")
    seen, bound = _told_apart(value * scale, limit * scale, lambda *n: _number(*n) + unit)
    first = (
        _("{share} of the modelled time", share=seen)
        if value.is_share
        else _("{time} of modelled time", time=seen)
    )
    lines = [first + (_(" (card: {card})", card=value.card) if value.card else "")]
    lines += [
        _("{limit} ({share} of the time).", limit=limit_text(name), share=f"{share:.0%}")
        for at, (name, share) in enumerate(value.limits)
        if at == 0 or share >= _WORTH_NAMING
    ]
    return "\n  ".join(lines), bound


def _told_apart(value: float, limit: float, spell: Callable[[float, int], str]) -> tuple[str, str]:
    """Both with three digits, or with as many as it takes for them to differ."""
    digits = next((n for n in range(3, 17) if spell(value, n) != spell(limit, n)), 17)
    return spell(value, digits), spell(limit, digits)


def _number(number: float, digits: int) -> str:
    if isinstance(number, int):
        return f"{number:,}"
    return f"{float(f'{number:.{digits}g}'):,}".removesuffix(".0")
