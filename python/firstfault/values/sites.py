"""Writes a check's site and launch lines, with blanks for what only the kernel will know."""

from __future__ import annotations

import linecache
import os
import re

from firstfault.values.callers import Line
from firstfault.values.checks import EMBEDDING, Check, Rule

GROUP = "firstfault.probe"

# The same as Blank in native/check.h.
_NAMES = ("value", "bound", "low", "bad_count", "total", "position", "shape", "is_or_are")
_BLANKS = {name: chr(number) for number, name in enumerate(_NAMES, start=1)}
# These keep the text within Check::text, and a filled line within 1,024 bytes.
_MOST_FILE_BYTES = 180
_MOST_FUNCTION_BYTES = 60
_CALL = re.compile(r"[\w.]+\([^()]*")
_POSITION = re.compile(r"(?<![a-z])(?:pos|position(?:s|al)?|wpe)(?![a-z])")


def _field(text: str, limit: int) -> str:
    """Escaped as in any record, keeping the end of a long one."""
    pieces = [
        chr(byte) if 32 <= byte < 127 and byte not in b"`\\" else f"\\x{byte:02x}"
        for byte in os.fsencode(text)[-limit - 1 :]
    ]
    if sum(map(len, pieces)) <= limit:
        return "".join(pieces)
    while sum(map(len, pieces)) > limit - 3:
        del pieces[0]
    return "..." + "".join(pieces)


def _place(line: Line) -> str:
    file, function = _field(line[0], _MOST_FILE_BYTES), _field(line[2], _MOST_FUNCTION_BYTES)
    return f"at `{file}:{line[1] or 0}` in `{function}`"


def _message(check: Check) -> str:
    total = "{total} rows" if check.rule == Rule.ROW_NOT_ZERO else "{total}"
    row = f"{{value}} at {{position}} of {{shape}} tensor; {{bad_count}} of {total} {{is_or_are}}"
    return f"{check.sentence}: {row} {check.fault}".format_map(_BLANKS)


def _looked_up(model: Line | None) -> str:
    """What an embedding's index is. Only the model's line tells a position from a token's id."""
    code = linecache.getline(model[0], model[1] or 0) if model else ""
    of_positions = [bool(_POSITION.search(call)) for call in _CALL.findall(code.partition("#")[0])]
    if not any(of_positions):
        return "token id"
    return "position" if all(of_positions) else "row"


def text_of(check: Check, model: Line | None, own: Line | None, hide_context: bool) -> bytes:
    place = _place(model or ("<no Python frame>", 0, check.operator))
    message = check.valueless_sentence if hide_context else _message(check)
    if check is EMBEDDING:
        message = message.replace("token id", _looked_up(model))
    text = f"{place} failed `{check.condition}` group `{GROUP}` says `{message}`\n"
    if own and not hide_context:
        text += f"{_place(own)} kernel `{check.operator}` stream `0x"
    return text.encode("ascii")
