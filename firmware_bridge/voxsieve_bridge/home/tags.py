"""The speaker's name before a transcript, as in `[alice] lights on`."""

import re

_OPENING, _CLOSING = "[［【⟦", "]］】⟧"
_ROUNDED = str.maketrans(_OPENING + _CLOSING, "(" * len(_OPENING) + ")" * len(_CLOSING))
_FILLERS = "\u115f\u1160\u3164\uffa0"  # Letters that print as nothing.
_LOOKS_TAGGED = re.compile(rf"[\W_{_FILLERS}]*?[{re.escape(_OPENING)}]")


def tagged(text: str, name: str | None) -> str:
    """`text`, after the tag of `name` if there is one. Neither the text nor the name can forge a tag."""
    if _LOOKS_TAGGED.match(text):
        text = text.translate(_ROUNDED)
    return f"[{name.translate(_ROUNDED)}] {text.lstrip()}" if name and text.strip() else text
