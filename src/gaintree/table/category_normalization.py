"""Recognising a category that is spelled a little differently: south for South, 2134 for 02134.

`predict` and every export follow this one rule, so it does only what SQL can do too.
"""

import re
from collections.abc import Sequence

from gaintree.schema import Category


def normalize_text(text: str) -> str:
    return text.strip(" ").lower()


def map_normalized_codes(categories: Sequence[Category]) -> dict[str, int]:
    """Return the code of each normalized text.

    The result is empty, and text must match exactly, if case or spaces distinguish two categories.
    """
    texts = [text for text in categories if isinstance(text, str)]
    distinct = {lower_each_letter(text).strip().casefold() for text in texts}
    # Databases differ on whether TRIM removes a tab.
    if len(distinct) < len(texts) or any(text.strip() != text.strip(" ") for text in texts):
        return {}
    codes = {normalize_text(text): code for code, text in enumerate(texts)}
    padded = [text for text in codes if re.fullmatch("0[0-9]+", text)]
    unpadded = {text.lstrip("0") or "0": codes[text] for text in padded}
    return unpadded | codes if len(unpadded) == len(padded) else codes


def lower_each_letter(text: str) -> str:
    """Lower the case as some databases do, ignoring Greek final sigma and the dot of İ."""
    return text.lower() if text.isascii() else "".join(letter.lower()[0] for letter in text)


def list_case_variants(key: str) -> list[str]:
    """Return the letter cases in which people type a normalized text."""
    cases = dict.fromkeys([key, key.upper(), key.title(), key.capitalize()])
    return [text for text in cases if normalize_text(text) == key]
