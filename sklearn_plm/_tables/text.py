"""Checks that text means what it seems to: labels that are distinct, and not numbers."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

_NUMBER = re.compile(r"[<>~$€£]?\s*[-+−]?[.,]?\d[\d\s.,']*([eE][-+]?\d+)?\s*[%$€£]?")
_PLACEHOLDERS = {"?", "-", "--", "na", "n/a", "#n/a", "nan", "null", "none", "missing"}


def fold(text: str) -> str:
    """Return `text` without differences of case, spacing, Unicode form or a final full stop."""
    plain = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return "".join(filter(str.isprintable, plain)).removesuffix(".")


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


def check_labels(name: str, labels: Sequence[Any], is_declared: bool) -> None:
    """Refuse labels that are blank, nearly the same, or numbers that were read as text.

    Labels that the user declared to be categories may look like numbers.
    """
    texts = [label for label in labels if isinstance(label, str)]
    folded = {text: fold(text) for text in texts}
    numbers = [text for text in texts if _NUMBER.fullmatch(folded[text])]
    gaps = [text for text in texts if not folded[text] or folded[text] in _PLACEHOLDERS]
    if numbers and not is_declared and 2 * len(numbers) > len(texts) - len(gaps):
        error = not_a_number(name, texts)
        raise ValueError(f"{error} If these are categories, use C() or a categorical dtype.")
    seen: dict[str, str] = {}
    for text in texts:
        is_gap_among_numbers = text in gaps and numbers and len(numbers) + len(gaps) == len(texts)
        if not folded[text] or is_gap_among_numbers:
            raise ValueError(
                f"{name!r} holds the label {text!r}, which looks like a missing value. Replace it "
                "with NaN, or with a name of its own."
            )
        if (twin := seen.setdefault(folded[text], text)) != text:
            raise ValueError(
                f"{name!r} holds the labels {twin!r} and {text!r}, which differ only by letter "
                "case, spaces or the way they were typed. Make them the same, or clearly different."
            )
