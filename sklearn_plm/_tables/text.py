"""Checks that text means what it seems to: labels that are distinct, and not numbers."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

_NUMBER = re.compile(r"[<>~$€£]?\s*[-+−]?[.,]?\d[\d\s.,']*([eE][-+]?\d+)?\s*[%$€£]?")
_PLACEHOLDERS = {"?", "-", "--", "na", "n/a", "#n/a", "nan", "null", "none", "missing"}


def composed(label: Any) -> Any:
    """Return the one Unicode form in which labels are compared."""
    if isinstance(label, str) and not label.isascii():
        return unicodedata.normalize("NFC", label)
    return label


def declared_order(declarations: Sequence[Sequence[Any]]) -> list[Any]:
    """Return the levels as they were declared, or sorted if no chunk's declaration has them all."""
    longest = [composed(level) for level in max(declarations, key=len)]
    levels = {composed(level) for declaration in declarations for level in declaration}
    return longest if len(longest) == len(levels) else sorted(levels)


def fold(text: str) -> str:
    """Return `text` without differences of case, spacing, Unicode form or a final full stop."""
    plain = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return "".join(filter(str.isprintable, plain)).removesuffix(".")


def near_level(label: str, labels: Sequence[str], noun: str = "levels") -> str:
    """Return a sentence that helps with a label that was not found among `labels`."""
    for other in labels:
        if other != label and fold(other) == fold(label):
            return f" There is {other!r}, which differs by letter case or spaces."
    listed = ", ".join(map(repr, labels[:12])) + ", ..." * (len(labels) > 12)
    return f" Its {noun} are {listed}."


def not_a_number(name: str, labels: Sequence[Any]) -> ValueError:
    """Return the error for text where numbers are needed, showing the value most to blame."""

    def innocence(label: Any) -> int:
        if not _NUMBER.fullmatch(str(label).strip()):
            return 0
        return 1 + bool(re.fullmatch(r"[-+]?\d*\.?\d+", str(label)))

    return ValueError(
        f"{name!r} holds text such as {min(labels, key=innocence, default='')!r}, where numbers "
        "are expected. Convert it, for example with pandas.to_numeric, or with decimal= and "
        "na_values= in read_csv."
    )


def check_labels(
    name: str, labels: Sequence[Any], is_declared: bool, may_be_numbers: bool = False
) -> None:
    """Refuse labels that are blank, nearly the same, or numbers that were read as text.

    Levels that the user declared are taken as meant.
    """
    if is_declared:
        return
    texts = [label for label in labels if isinstance(label, str)]
    folded = {text: fold(text) for text in texts}
    numbers = [text for text in texts if _NUMBER.fullmatch(folded[text])]
    gaps = [text for text in texts if not folded[text] or folded[text] in _PLACEHOLDERS]
    if numbers and not may_be_numbers and 2 * len(numbers) > len(texts) - len(gaps):
        error = not_a_number(name, texts)
        raise ValueError(f"{error} If these are categories, use C() or a categorical dtype.")
    seen: dict[str, str] = {}
    for text in texts:
        is_gap_among_numbers = text in gaps and numbers and len(numbers) + len(gaps) == len(texts)
        if not folded[text] or is_gap_among_numbers:
            raise _blank(name, text)
        if composed(twin := seen.setdefault(folded[text], text)) != composed(text):
            raise _twins(name, twin, text, "letter case, spaces or the way they were typed")


def check_identifiers(name: str, labels: Sequence[str]) -> None:
    """Refuse labels that are blank, or differ only by stray spaces. Their letter case counts."""
    seen: dict[str, str] = {}
    for text in labels:
        if not (stripped := text.strip()):
            raise _blank(name, text)
        if (twin := seen.setdefault(stripped, text)) != text:
            raise _twins(name, twin, text, "spaces")


def _blank(name: str, text: str) -> ValueError:
    return ValueError(
        f"{name!r} holds the label {text!r}, which looks like a missing value. Replace it with "
        "NaN, or with a name of its own."
    )


def _twins(name: str, first: str, second: str, difference: str) -> ValueError:
    return ValueError(
        f"{name!r} holds the labels {first!r} and {second!r}, which differ only by {difference}. "
        "Make them the same, or use a categorical dtype if they are meant to differ."
    )
