import sys
import unicodedata

from steertui.common.text import printable


def test_only_controls_and_overrides_are_swapped_and_each_for_one_sign():
    every = "".join(map(chr, range(sys.maxunicode + 1)))
    reordering = {"LRE", "RLE", "PDF", "LRO", "RLO", "LRI", "RLI", "FSI", "PDI"}
    unsafe = {
        it
        for it in every
        if unicodedata.category(it) in ("Cc", "Cs", "Zl", "Zp") or unicodedata.bidirectional(it) in reordering
    }
    swapped = {old: new for old, new in zip(every, printable(every), strict=True) if old != new}
    assert set(swapped) == unsafe - {"\n", "\t"}
    assert all(unicodedata.name(it).startswith("SYMBOL FOR") for it in swapped.values())
    assert printable("\x1b[2J\x7f") == "␛[2J␡"
