"""Find the bytes that a token stands for, also where they are only part of a character."""

import re

from steertui.model.chat.chat_format import ChatFormat

# A byte-level vocabulary spells a byte as that Latin-1 character if it is visible. The others follow from U+0100 on.
_INVISIBLE = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
_AS_LATIN_1 = {0x100 + place: byte for place, byte in enumerate(_INVISIBLE)}


def token_bytes(chat: ChatFormat, token: int) -> bytes:
    """A token that the model has but its tokenizer lacks has no bytes."""
    text = chat.text_of(token)
    if "\ufffd" not in text:
        return text.encode()
    (spelling,) = chat.tokenizer.convert_ids_to_tokens([token])
    if one_byte := re.fullmatch(r"<0x([0-9A-F]{2})>", spelling):
        return bytes.fromhex(one_byte[1])
    try:
        return str(spelling).translate(_AS_LATIN_1).encode("latin-1")
    except UnicodeEncodeError:  # The token holds the replacement character itself.
        return text.encode()
