"""What a person may be called."""

import unicodedata

from sellion.gallery.refusals import BadNameError

LONGEST_NAME = 200
_REORDERING = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}  # these can make one name read as another


def checked_name(name: str) -> str:
    """The name in Unicode's composed form, so that it is the same however its accents were typed."""
    if not isinstance(name, str):
        raise TypeError(f"a person's name is a str, not {type(name).__name__}")
    name = unicodedata.normalize("NFC", name)
    if len(name) > LONGEST_NAME:
        raise BadNameError(f"the name has {len(name)} characters; give one of at most {LONGEST_NAME}")
    kinds = {unicodedata.category(character) for character in name}
    if kinds & {"Cc", "Cs", "Zl", "Zp"} or _REORDERING.intersection(map(unicodedata.bidirectional, name)):
        raise BadNameError(f"the name {name!r} holds a control character or is not UTF-8; give one line of plain text")
    if kinds <= {"Zs", "Cf"}:
        raise BadNameError("the name is empty; give the person's name or an identifier")
    return name
