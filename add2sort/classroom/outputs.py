"""Cut the outputs out of a notebook's JSON, before it is parsed.

They can be nearly all of a large file, and as Python objects they take up to 25 times its size.
"""

import re

_START = re.compile(rb'"(?:outputs|attachments|widgets)"\s*:\s*(?=[\[{])')
# The repeat has a bound, because the engine keeps some memory for each round of it.
_TOKEN = re.compile(rb'(?P<open>[\[{])|(?P<close>[\]}])|(?:"[^"]*"|[^"\[\]{}]+){1,1000}')
_MAX_KEPT_BYTES = 100_000


def without_outputs(notebook: bytes, keep: bytes) -> bytes:
    """The JSON with `[]` for its outputs, attachments and the state of its widgets.

    A cell's outputs stay if they are small, and have the text `keep` in them.
    """
    # In this copy every quote begins or ends a string, and every byte is still in its place.
    masked = notebook.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    kept, end = bytearray(), 0
    while found := _START.search(masked, end):
        start = found.end()
        kept += notebook[end:start]
        end = _end_of_brackets(masked, start)
        stays = end - start <= _MAX_KEPT_BYTES and keep in notebook[start:end]
        kept += notebook[start:end] if stays else b"[]"
    return bytes(kept) + notebook[end:]


def _end_of_brackets(masked: bytes, start: int) -> int:
    depth = 0
    for token in _TOKEN.finditer(masked, start):
        depth += (token.lastgroup == "open") - (token.lastgroup == "close")
        if not depth:
            return token.end()
    return len(masked)
