"""The escaping of text from a table or a model file, which must not control the terminal."""

import re

# Not `str.isprintable`, which also rejects the joiners that some scripts and emoji need.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def escape_text(text: str) -> str:
    """Return `text`, as a Python literal if it has a control character or a direction override."""
    return repr(text) if _CONTROL_CHARACTER.search(text) else text
