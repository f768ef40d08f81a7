"""Makes users' text, such as file names, safe to show."""


def printable(text: str) -> str:
    """`text` on one line, with control characters and bytes that are not UTF-8 escaped."""
    return "".join(each if each.isprintable() else _escape(each) for each in text)


def _escape(character: str) -> str:
    # Python reads a name's bytes that are not UTF-8 as these code points.
    if 0xDC80 <= ord(character) <= 0xDCFF:
        return f"\\x{ord(character) & 0xFF:02x}"
    return character.encode("unicode_escape").decode()
