"""Which texts a query matches, and the snippets that it gives. No database is needed."""

import json

import pytest

from tests.support.fuzzing import rounds, seeded
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.search.corpus import unescaped
from wakeline_chassis.search.query import Query
from wakeline_chassis.search.words import fold, terms_of
from wakeline_trajectory.domain.searchable_text import strings_in


def marked(query, text):
    """Returns the highlighted pieces, after checking that the index would have proposed the text."""
    parsed = Query.parse(query)
    if not (snippet := parsed.snippet(text)):
        return None
    assert set(parsed.terms) <= terms_of(fold(text))
    return [snippet.text[start:end] for start, end in snippet.highlights]


@pytest.mark.parametrize(
    ("query", "text", "expected"),
    [
        ("refund order", "Your ORDER gets a refund.", ["ORDER", "refund"]),
        ("refund order", "Your refund is here.", None),
        ("fund", "refund funding", None),
        ('"full refund"', "A full,\n  refund.", ["full, refund"]),
        ('"full refund"', "The refund is full.", None),
        ("“full refund” today", "Today: a full refund", ["Today", "full refund"]),
        ('"full refund', "The refund is full.", None),
        ("T-1042", "See (t-1042).", ["t-1042"]),
        ("T-1042", "T-10420, AT-1042 and T 1042", None),
        ("1042", "Ticket T-1042", ["1042"]),
        ("refund_order", "call refund_order_v2(7)", ["refund_order"]),
        ("refund_order", "We refund order 7", None),
        ("refund", "refund_order", ["refund"]),
        ("ada@example.com", "Write to Ada@Example.com.", ["Ada@Example.com"]),
        ("cafe creme", "CAFÉ cre\u0300me", ["CAFÉ", "cre\u0300me"]),
        ("café", "cafe cafe\u0301", ["cafe", "cafe\u0301"]),
        ("strasse lodz istanbul", "Straße, Łódź, İstanbul", ["Straße", "Łódź", "İstanbul"]),
        ("οδος", "ΟΔΌΣ", ["ΟΔΌΣ"]),
        ("退款", "我们已经为您办理退款了。", ["退款"]),
        ("退款", "退还货款", None),
        ("猫", "我的猫很好", ["猫"]),
        ("T-1042", "订单T-1042已发货", ["T-1042"]),
        ("東京タワー", "明日は東京タワーへ行きます", ["東京タワー"]),
        ("ガイド", "ｶﾞｲﾄﾞを読む", ["ｶﾞｲﾄﾞ"]),
        ("はし", "はじめ", None),
        ("환불", "환불을 받았습니다", ["환불"]),
        ("किताब", "यह किताब है", ["किताब"]),
        ("a" * 60, "a" * 61, None),
        ("nul", "a\0nul\0", ["nul"]),
        ("(.*) x", "x", ["x"]),
    ],
)
def test_a_query_matches_whole_words_whatever_their_case_and_accents(query, text, expected):
    assert marked(query, text) == expected


@pytest.mark.parametrize("query", ["?!", '""', " ", "_-_"])
def test_a_query_without_a_word_is_refused(query):
    with pytest.raises(InvalidArgument, match="letter or a digit"):
        Query.parse(query)


def test_a_snippet_is_one_short_line_around_a_match_far_into_the_text():
    snippet = Query.parse("needle").snippet("Größe 很大\n" * 100_000 + "the needle\nis here " + "and more " * 100)
    ((start, end),) = snippet.highlights
    assert (snippet.text[0], snippet.text[start - 4 : end + 8], snippet.text[-1]) == ("…", "the needle is here", "…")
    assert len(snippet.text) < 300


def test_no_term_is_lost_where_a_long_text_is_sliced():
    for padding in range(2**16 - 8, 2**16 + 2):
        assert {"zx_99887", "退款"} <= terms_of(fold("." * padding + "ZX-99887")) | terms_of(
            fold("." * padding + "退款")
        )


def test_the_escapes_of_json_are_decoded_and_other_backslashes_are_kept():
    assert unescaped(r'{"a": "caf\u00e9\nnew \ud83d\ude00 C:\\new') == '{"a": "café\nnew 😀 C:\\new'
    assert unescaped(r'["say \"C:\\new\""]') == '["say "C:\\new""]'
    assert unescaped(r"Open C:\new") == r"Open C:\new"


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"content": [{"type": "text", "text": json.dumps({"note": "paid\nrefund 退款"})}]}),
        json.dumps(json.dumps(json.dumps(["paid\nrefund 退款"])))[:-5],
        str({"note": "paid\nrefund 退款"}),
        "\x1b[1;31mrefund\x1b[0m 退款",
        json.dumps({"stdout": "\x1b[31mrefund\x1b[m 退款"}),
    ],
    ids=["JSON in JSON", "and cut short", "a Python dict", "a terminal's colors", "colors in JSON"],
)
def test_the_words_of_a_tools_output_are_found_however_it_is_escaped(text):
    assert marked("refund 退款", unescaped(text)) == ["refund", "退款"]


def test_a_tools_fields_are_searched_even_if_they_are_named_like_a_messages():
    ticket = {"id": "T-1042", "status": "refunded", "source": "email"}
    picture = {"type": "image", "source": {"type": "base64", "data": "AAAA"}}
    parts = [
        {"type": "tool_use", "id": "call-1", "name": "close", "input": ticket},
        {"type": "tool_call_response", "id": "call-1", "response": [{"role": "buyer"}]},
        {"type": "document", "source": {"type": "text", "data": "Terms"}},
    ]
    found = strings_in({"role": "user", "content": [*parts, picture]})
    assert found == ["close", "T-1042", "refunded", "email", "buyer", "Terms"]


def test_any_stretch_of_a_text_between_spaces_finds_it():
    random = seeded("search")
    for _ in range(rounds(500)):
        words = ["".join(random.choices("aBé\u0301ß1_-.退がｶﾞ😀\0ﬁ½", k=random.randint(1, 5))) for _ in range(6)]
        start = random.randrange(5)
        phrase = " ".join(words[start : start + 2])
        if terms_of(fold(phrase)):
            assert marked(f'"{phrase}"', " ".join(words)), (phrase, words)
