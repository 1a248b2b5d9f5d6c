"""Speakers' names: any script, one spelling each, and nothing that a terminal would act on."""

import re
import unicodedata

from voxsieve.errors import BadNameError

MAX_NAME_BYTES = 128
_DIRECTION_CONTROLS = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")
# Letters and signs that print as nothing: Hangul's fillers, and the blank of Braille.
_BLANKS = frozenset("\u115f\u1160\u3164\uffa0\u2800")
# What a result prints in place of a name, and what Home Assistant shows for a sensor without a value.
_STATUS = re.compile(r"unknown(\(.*\))?|nospeech|tooshort|match|unavailable")


def checked(name: str) -> str:
    """The name as it is stored: composed (NFC), without space around it."""
    if not isinstance(name, str):
        raise BadNameError(f"a name must be text, not {type(name).__name__}")
    if len(name) <= 4 * MAX_NAME_BYTES:
        if any(unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") or c in _DIRECTION_CONTROLS for c in name):
            raise BadNameError(f"the name {name!a} holds a control character, or is not valid text")
        name = unicodedata.normalize("NFC", name).strip()
        if not name:
            raise BadNameError("a name cannot be empty")
        if len(name.encode()) <= MAX_NAME_BYTES:
            return name
    raise BadNameError(f"a name may take at most {MAX_NAME_BYTES} bytes of UTF-8")


def checked_new(name: str) -> str:
    """As `checked`, for a name that nobody has yet: it must also read as a name."""
    name = checked(name)
    plain = unicodedata.normalize("NFKC", name).casefold()
    visible = "".join(
        c for c in plain if unicodedata.category(c) not in ("Cf", "Zs", "Mn", "Me") and c not in _BLANKS
    )
    if not visible:
        raise BadNameError(f"the name {name!a} is invisible")
    if _STATUS.fullmatch(re.sub("[-_]", "", visible)):
        raise BadNameError(f"the name {name!r} would read as a result's status; choose another")
    return name
