"""Names of files, classes and columns: how they are compared, sorted and listed."""

import re
import unicodedata
from collections.abc import Sequence


def plain(name: str) -> str:
    """A name apart from its letter case, and from how the system composes accents."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def listing(names: Sequence[str]) -> str:
    return ", ".join(names[:12]) + (f" and {len(names) - 12:,} more" if len(names) > 12 else "")


def natural(name: str) -> tuple[str, str]:
    """A key by which frame 10 follows frame 9."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name
