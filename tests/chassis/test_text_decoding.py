"""Text files are decoded in their true encoding, or refused."""

import pytest

from wakeline_chassis.text_decoding import NotText, decode_text

WESTERN = ["é", "Zoë", "café", "£5", "Ñandú", "1,°\n", "Müller;12,50 €", "naïve “quoted” text", "äöüÄÖÜß", "São João"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_short_western_texts_are_not_taken_for_another_script(encoding):
    assert [decode_text(text.encode(encoding)) for text in WESTERN] == WESTERN


@pytest.mark.parametrize(
    "text", ["", "世界 🌍", "\x1b[31mFAIL\x1b[0m\x08\n" * 9, "%PDF-1 begins a PDF", '<?xml encoding="koi8-r"?>é']
)
def test_utf_8_is_read_whatever_it_holds(text):
    assert decode_text(text.encode()) == decode_text(text.encode("utf-8-sig")) == text


def test_line_ends_become_line_feeds_unless_they_are_kept():
    assert decode_text("\ufeffa\r\nb\rc".encode("utf-16-be")) == "a\nb\nc"
    assert decode_text(b"a\r\nb", keep_line_ends=True) == "a\r\nb"


@pytest.mark.parametrize("text", ["✅ passed", "└─ main", "Done 🎉", "20 °C", "mały", "\ufeffname"])
def test_utf_8_that_is_cut_within_a_character_is_not_read_as_windows_1252(text):
    with pytest.raises(NotText):
        decode_text(f"{text} é".encode()[:-1])


@pytest.mark.parametrize(
    "data",
    [
        b"PK\x03\x04\x14\0\0\0",
        "No mark".encode("utf-16-le"),
        "Cut short".encode("utf-16")[:-1],
        "Déjà vu".encode() + b"\xff",
        "Здравствуйте, мир".encode("cp1251"),
        "こんにちは、世界。".encode("shift_jis"),
    ],
    ids=["zip", "unmarked-utf-16", "cut-utf-16", "damaged-utf-8", "cp1251", "shift-jis"],
)
def test_what_would_be_misread_is_refused(data):
    with pytest.raises(NotText):
        decode_text(data)
