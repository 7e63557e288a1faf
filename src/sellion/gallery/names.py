"""What a person may be called, which names look the same, and how names are searched and sorted."""

import re
import unicodedata

from sellion.gallery.refusals import BadNameError

LONGEST_NAME = 200
_REORDERING = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}  # these can make one name read as another

# Stored hashes depend on the skeleton, and so on these three: a change to them needs a new gallery format.
# The first holds Unicode's default ignorable code points.
_INVISIBLE = re.compile(
    r"[\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164"
    r"\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)
_MARKS = str.maketrans(
    dict.fromkeys("`\xb4\u02b9\u02bb\u02bc\u02bd\u02c8\u2018\u2019\u201a\u201b\u2032\ua78c", "'")
    | dict.fromkeys("\u02ba\u201c\u201d\u201e\u201f\u2033", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2043\u2212", "-")
    | {"\u2800": " "}
)
# Letters of Cyrillic, Greek and other scripts that are drawn as Latin ones are.
_HOMOGLYPHS = str.maketrans(
    "АВСЕНІЈКМОРЅТХУасеһіјорѕхуԁԛԝӀΑΒΕΖΗΙΚΜΝΟΡΤΥΧονɑɡօսᎪᏴᏟᎠᎬᎻᎫᏦᏞᎷᏢᏚᎢᏙᎳᏃ",  # noqa: RUF001
    "ABCEHIJKMOPSTXYacehijopsxydqwIABEZHIKMNOPTYXovagouABCDEHJKLMPSTVWZ",
)

# Letters whose stroke is no separate accent.
_PLAIN_LETTERS = str.maketrans(
    {"æ": "ae", "œ": "oe", "þ": "th", "ð": "d", "đ": "d", "ħ": "h", "\u0131": "i", "ł": "l", "ø": "o", "'": None}
)
_UNNAMED = re.compile(r"unnamed-([0-9]{1,18})")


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


def checked_new_name(name: str) -> str:
    """Stricter than for a name that an earlier release may have stored."""
    name = checked_name(name)
    if all(unicodedata.category(character)[0] in "CMZ" for character in skeleton(name)):
        raise BadNameError(f"the name {name!a} is invisible; give the person's name or an identifier")
    if person_of_stand_in(name) is not None:
        raise BadNameError(f"names such as {name!r} stand for people whose own was lost; give another")
    return name


def skeleton(name: str) -> str:
    """The same for names that a reader can't tell apart, after Unicode's UTS 39. Case and accents count."""
    return _as_seen(name).translate(_HOMOGLYPHS)


def spelt(name: str) -> str:
    """In quotes, with whatever could be mistaken for another character, or not seen, as its escape."""
    plain = (c if c == " " or skeleton(c) == unicodedata.normalize("NFD", c) else ascii(c)[1:-1] for c in name)
    return f"'{''.join(plain)}'"


def folded(text: str) -> str:
    """Without case, accents and apostrophes, for searching."""
    text = _as_seen(text).casefold().translate(_PLAIN_LETTERS)
    return text if text.isascii() else "".join(letter for letter in text if not unicodedata.combining(letter))


def sort_key(folded_name: str) -> str:
    """Puts 9 before 10."""
    return re.sub("0*([0-9]+)", lambda digits: f"{len(digits[1]):03}{digits[1]}", folded_name)


def stand_in(person: int) -> str:
    """What someone whose name was lost is called, so that they can be listed, renamed or deleted."""
    return f"unnamed-{person}"


def person_of_stand_in(name: str) -> int | None:
    return int(found[1]) if (found := _UNNAMED.fullmatch(name)) else None


def _as_seen(text: str) -> str:
    decomposed = unicodedata.normalize("NFKD", text.translate(_MARKS))
    return " ".join(_INVISIBLE.sub("", decomposed).translate(_MARKS).split())
