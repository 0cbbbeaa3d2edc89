"""Whether a value is found, and with which characters. `⟦` and `⟧` mark the right span."""

import decimal
import json
import random
import time
import unicodedata
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pytest

from guided.extraction.spans import Wanted, locate

STRINGS = [
    ("Ada Lovelace", "by ⟦ADA \r\n  lovelace⟧."),
    ("Paris", "paris or ⟦Paris⟧"),
    ("STRASSE 5", "İİ ßß ⟦Straße 5⟧"),
    ("istanbul", "in ⟦İSTANBUL⟧"),
    ("οδός", "η ⟦ΟΔΟΣ⟧"),
    ("café", "e\u0301 ⟦cafe\u0301⟧ au lait"),
    ("cafe\u0301", "un ⟦Café⟧"),
    ("Lodz", "w ⟦Łódź⟧"),
    ("office", "ﬁrst ⟦oﬃce⟧"),
    ("ABC 123", "型番⟦ＡＢＣ１２３⟧です"),
    ("ガス", "都市⟦ｶﾞｽ⟧"),
    ("Bob", "👨‍👩‍👧 🇫🇷 ⟦Bob⟧🎉"),
    ("👍🏽", "ok ⟦👍🏽⟧"),
    ("New York", "⟦New\xa0York⟧"),
    ("cooperate", "we ⟦co\xadoperate⟧"),
    ("international", "an ⟦inter-\nnational⟧ firm"),
    ('O\'Neil - "Al"', "⟦O’Neil — “Al”⟧"),
    ("Nike", "⟦Nike⟧™ Air"),
    ("Nike Air", "⟦Nike® Air⟧"),
    ("CO2", "less ⟦CO₂⟧"),
    ("東京", "私は⟦東京⟧に住む"),
    ("서울", "⟦서울⟧에서"),
    ("서울", unicodedata.normalize("NFD", "⟦서울⟧에서")),
    ("กรุงเทพ", "ไป⟦กรุงเทพ⟧วันนี้"),
    ("محمد", "قال \u200f⟦مُحَمَّد⟧\u200f لي"),
    ("11", "mug ⟦11⟧oz"),
    ("11 oz", "mug ⟦11oz⟧"),
    ("C", "C++, C# and ⟦C⟧"),
    ("apple", "three ⟦apples⟧"),
    ("battery", "two ⟦batteries⟧"),
    ("New York City", "born in⟦New York City⟧"),
    ("תל אביב", "אני גר ב⟦תל אביב⟧!"),
    ("TX", "weather in ⟦tx⟧"),
    (" tea\n", "⟦tea⟧"),
    ("12 Main St, Leeds", "⟦12 Main St\nLeeds⟧"),
    ("Acme Inc.", "⟦Acme, Inc⟧ sells"),
    ("USA", "the ⟦U.S.A⟧."),
    ("$1500", "for ⟦$1,500.00⟧"),
    ("5551234567", "call ⟦(555) 123-4567⟧"),
    ("555-123-4567", "call ⟦555.123.4567⟧"),
    ("555-123-4567", "call ⟦5551234567⟧"),
    ("0123456789", "tél. ⟦01.23.45.67.89⟧"),
    ("+15551234567", "call ⟦+1 (555) 123-4567⟧"),
    ("+442079460958", "call ⟦020 7946 0958⟧"),
    ("+442079460958", "call ⟦+44 (0)20 7946 0958⟧"),
    ("GB82WEST12345698765432", "IBAN ⟦GB82 WEST 1234 5698 7654 32⟧"),
    ("INV-0042", "see ⟦inv 0042⟧"),
    ("SW1A1AA", "London ⟦SW1A 1AA⟧"),
    ("https://example.com/a", "at ⟦example.com/a⟧."),
    ("https://www.example.com/", "at ⟦example.com⟧."),
    ("https://example.com", "at www.⟦example.com⟧"),
    ("ann@example.com", "<⟦Ann@Example.com⟧>."),
]
NUMBERS = [
    *[
        (12500, text)
        for text in [
            "$⟦12,500⟧",
            "⟦12.500,00⟧ €",
            "⟦12.500⟧ €",
            "⟦12 500⟧",
            "⟦12\u202f500⟧",
            "CHF ⟦12'500⟧.-",
            "⟦12.5k⟧",
            "⟦twelve thousand five hundred⟧ pounds",
            "USD⟦12500⟧",
            "⟦１２，５００⟧円",
            "⟦١٢٥٠٠⟧",
            "⟦1.25万⟧",
            "⟦1.25e4⟧",
            "for $⟦12,500⟧,which",
        ]
    ],
    ("12500.00", "$⟦12,500⟧"),
    (Decimal("1.25E+4"), "⟦12,500.00⟧"),
    (125000, "₹⟦1,25,000⟧"),
    (2500000, "$⟦2.5 million⟧"),
    (2500000, "⟦two and a half million⟧"),
    (2500000, "£⟦2.5m⟧"),
    (500000, "⟦half a million⟧"),
    (0.15, "⟦15%⟧ off"),
    (15, "⟦15⟧% off"),
    (0.075, "⟦7.5 percent⟧"),
    (-40, "net ⟦(40)⟧"),
    (-40, "⟦−40⟧ °C"),
    (-40, "⟦-$40.00⟧"),
    (-40, "⟦minus forty⟧"),
    (40, "Coupon -$⟦40⟧"),
    (40, "30-⟦40⟧ people"),
    (3, "⟦three⟧ cats"),
    (3, "the ⟦3rd⟧ floor"),
    (3, "the ⟦third⟧ floor"),
    (121, "⟦one hundred and twenty-one⟧"),
    (24, "⟦two dozen⟧ eggs"),
    (2.5, "⟦two point five⟧"),
    (1.5, "⟦1½⟧ cups"),
    (1.5, "⟦1 1/2⟧ cups"),
    (1.5, "⟦1,5⟧ kg"),
    (0.5, "⟦½⟧ cup"),
    (0.5, "about ⟦.5⟧ mm"),
    (5, "No.⟦5⟧"),
    (5, "⟦5⟧m long"),
    (4, "⟦4⟧/5 stars"),
    (2, "Widget,⟦2⟧,19.99"),
    (19.99, "Widget,2,⟦19.99⟧"),
    (34, "Ann,⟦34⟧,500"),
    (2, "1,⟦2⟧,3"),
    (2, "tea x⟦2⟧"),
    (2025, "13/04/⟦2025⟧"),
    (2025, "13.04.⟦2025⟧"),
    (Decimal("1e400"), "⟦1e400⟧"),
    (1e-7, "⟦0.0000001⟧"),
]
DATES = [
    *[
        ("2025-04-13", f"On ⟦{written}⟧, we met.")
        for written in [
            "13/04/2025",
            "04/13/25",
            "13.4.2025",
            "13. 4. 2025",
            "2025/4/13",
            "20250413",
            "April 13th, 2025",
            "Apr. 13 2025",
            "13 avril 2025",
            "13. April 2025",
            "13 de abril de 2025",
            "13 апреля 2025",
            "13-Apr-25",
            "13 Apr 25",
            "13APR2025",
            "2025-Apr-13",
            "thirteenth of April, 2025",
            "2025年4月13日",
            "2025년 4월 13일",
        ]
    ],
    ("2025-02-01", "le ⟦1er fe\u0301vrier 2025⟧"),
    ("2025-04-13", "The 2025 fair opens on ⟦13 April⟧."),
    ("2025-04-13", "Sent 1/3/25. Due ⟦4/13⟧."),
    ("2025-04-13", "⟦2025-04-13⟧T10:00:00Z"),
    ("2025-04-13", "⟦13⟧–15 April 2025"),
    ("2025-04-15", "April 13-⟦15, 2025⟧"),
    ("2025-04-15", "13/04/2025-⟦15/04/2025⟧"),
    ("2025-04", "since ⟦April 2025⟧"),
    ("2025-04-01", "since ⟦04/2025⟧"),
    ("15:30:00", "at ⟦3:30 pm⟧."),
    ("15:30:00", "at ⟦3.30 P.M.⟧"),
    ("15:30:00", "à ⟦15h30⟧"),
    ("15:30:00", "⟦half past three⟧"),
    ("15:30", "⟦午後3時30分⟧"),
    ("15:00:00", "⟦3⟧-5pm"),
    ("11:00:00", "10:00-⟦11:00⟧"),
    ("19:00:00", "for ⟦seven pm⟧"),
    ("20:00:00", "dinner at ⟦eight⟧"),
    ("12:00:00", "by ⟦noon⟧"),
    ("00:15:00", "⟦12:15 am⟧"),
    ("02:30:00Z", "⟦02:30 UTC⟧"),
    ("2025-04-13T15:30:00", "on ⟦13 April 2025 at 3:30 pm⟧."),
    ("2025-04-13T15:30:00Z", "at ⟦3:30 pm on Sunday, April 13, 2025⟧."),
    ("2025-04-13T15:30:00+02:00", "at ⟦2025-04-13T15:30:00+02:00⟧."),
    ("2025-04-13T15:30:00", "Date: 13/04/2025\nRoom: 4\nTime: ⟦15:30⟧"),
    ("2025-04-13T11:00:00", "13 April 2025, 10:00 to ⟦11:00⟧"),
    ("2025-04-13T00:00:00", "on ⟦13 April 2025⟧"),
    *[
        ("PT1H30M", f"It takes ⟦{written}⟧.")
        for written in [
            "90 minutes",
            "1.5 hours",
            "1 hr, 30 mins",
            "1h30",
            "1h30m",
            "an hour and a half",
            "one and a half hours",
            "1:30",
            "PT1H30M",
        ]
    ],
    ("10:30:00", "7,⟦10:30⟧,4"),
    ("P30D", "within ⟦thirty (30) business days⟧"),
    ("PT30M", "⟦half an hour⟧"),
    ("P14D", "a ⟦two-week⟧ trial"),
    ("P1Y", "⟦12 months⟧"),
]
ABSENT = [
    ("", "a b"),
    (" \n", "a \n b"),
    ("\u200b", "a\u200bb"),
    ("a", ""),
    ("US", "You must."),
    ("US", "Write to us."),
    ("M", "I'm here"),
    ("men", "women"),
    ("cafe", "cafe\u0301teria"),
    ("new", "the news"),
    ("Tube", "on YouTube"),
    ("f", "ﬁ"),
    ("하", "한"),
    ("カ", "カ\u3099"),
    ("राम", "रामायण"),
    ("👨", "👨‍👩‍👧"),
    ("notable", "not able"),
    ("New York", "It is new. York is old."),
    ("C++", "C and Go"),
    ("15 kg", "1.5 kg"),
    ("1-5 kg", "1.5 kg"),
    ("5 kg", "1.5 kg"),
    ("500 euros", "12,500 euros"),
    ("lee@example.com", "ann.lee@example.com"),
    ("annlee@example.com", "ann.lee@example.com"),
    ("https://example.com", "ann@example.com"),
    ("5551234", "555-123-4567"),
    ("007", "7 cats"),
    ("5", "2025"),
    ("5", "1.5"),
    (5, "about .5"),
    (5, "v1.5.2"),
    (5, "id a5f3"),
    (1, "1½"),
    (2, "10 m²"),
    (12, "$12,500"),
    (500, "$12,500"),
    (12, "12\u202f500"),
    (12.5, "$12,500"),
    (1250000, "12,500.00"),
    (12345, "12, 345"),
    (12, "1 2"),
    (12, "$12 500"),
    (12, "12 000"),
    (1, "no one came"),
    ("U.S.", "Write to us."),
    ("2025-04-05", "Room 5 April 13, 2025"),
    (2.5, "$2.5 million"),
    (1000000, "$2.5 million"),
    (5000000, "5 m long"),
    (20, "twenty-one"),
    (40, "−40 °C"),
    (-40, "30-40"),
    (4, "13/04/2025"),
    (30, "at 3:30"),
    (True, "True 1"),
    (float("nan"), "nan"),
    (float("inf"), "Infinity"),
    ("1304-05-20", "13/04/2025"),
    ("1304-20-25", "13/04/2025"),
    ("2024-04-13", "13 April 2025, unlike 2024"),
    ("2025-04-13", "13 April"),
    ("2025-04-03", "13 April 2025"),
    ("2025-04-01", "13 April 2025"),
    ("2025-04-20", "April 2025"),
    ("03:30:00", "3:30 pm"),
    ("15:00:00", "3:30 pm"),
    ("15:00:00", "3 cats"),
    ("12:00:00", "this afternoon"),
    ("2025-04-13T12:00:00", "13 April 2025 at 10:00; 14 April 2025 at 12:00"),
    ("2025-04-13T12:00:00", "13 April 2025"),
    ("2025-04-13T00:00:00", "13 April 2025 at 3 pm"),
    ("PT1H", "1 hour 30 minutes"),
    ("PT1H", "half an hour"),
]


def span_of(value, text, key="value"):
    (span,) = locate(text, [Wanted((key,), value)])
    return span


def marked(value, text, key="value"):
    span = span_of(value, text, key)
    return span and f"{text[: span.start]}⟦{text[span.start : span.end]}⟧{text[span.end :]}"


@pytest.mark.parametrize(("value", "text"), [*STRINGS, *NUMBERS, *DATES])
def test_a_value_is_found(value, text):
    assert marked(value, text.replace("⟦", "").replace("⟧", "")) == text


@pytest.mark.parametrize(("value", "text"), ABSENT)
def test_a_value_is_not_found(value, text):
    assert marked(value, text) is None


def test_a_part_of_a_number_is_found_for_a_key_that_asks_for_it():
    assert marked(2.5, "$2.5 million", "revenue_millions") == "$⟦2.5⟧ million"
    assert marked(4, "13/04/2025", "birthMonth") == "13/⟦04⟧/2025"
    assert marked(10, "Voucher -10.00", "discount") == "Voucher -⟦10.00⟧"


def test_the_benchmarks_dates_and_amounts_are_found():
    path = Path(__file__).parents[2] / "scripts/benchmarks/answers/values.jsonl"
    cases = [json.loads(line) for line in path.read_text("utf-8").splitlines()]
    cases = [case for case in cases if case["key"] and not isinstance(case["value"], bool)]
    assert len(cases) > 80
    missing = [case for case in cases if not span_of(case["value"], case["text"])]
    assert missing == [case for case in cases if case.get("inferred")]


def test_the_callers_decimal_context_changes_nothing():
    with decimal.localcontext(decimal.Context(prec=2, traps=[decimal.Inexact])):
        assert span_of(1234500, "1.2345 million, or 1/3") == (0, 14)
        assert span_of("PT2H3M", "123 minutes") == (0, 11)


def test_what_the_standard_library_writes_is_found_and_its_neighbour_is_not():
    rng = random.Random(0)
    for _ in range(150):
        moment = datetime(1970, 1, 1) + timedelta(minutes=rng.randrange(30_000_000))
        day = rng.choice(["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%B %d, %Y", "%d %b %Y", "%Y-%m-%d"])
        clock = rng.choice(["%H:%M", "%I:%M %p", "%H:%M:%S"])
        number = Decimal(rng.randrange(10 ** rng.randrange(1, 12))) / 100
        grouping = str.maketrans(",.", rng.choice([",.", ".,", " ,", "'.", "\xa0,"]))
        for value, written, other in [
            (moment.date(), moment.strftime(day), moment.date() + timedelta(1)),
            (moment, moment.strftime(f"{day} {clock}"), moment + timedelta(hours=1)),
            (number, f"{number:,.2f}".translate(grouping), number * 10 + 1),
        ]:
            if isinstance(value, date):
                value, other = value.isoformat(), other.isoformat()
            text = f"It was {written}, I think."
            assert marked(value, text) == f"It was ⟦{written}⟧, I think."
            assert marked(other, text) is None


def test_a_span_is_exact_whatever_comes_before_it():
    rng = random.Random(1)
    noise = [*"İßﬃ…½™ǆ㍿\xad\u200d\u0301\0\ud800👍🏽한ｶﾞ", "\r\n", "  ", "e\u0301"]
    forms = [str.upper, str.lower, lambda name: unicodedata.normalize("NFD", name)]
    for _ in range(300):
        value = rng.choice(["Große Straße", "Zoë Brontë", "ﬂat white", "Việt Nam", "Ἀθῆναι 12"])
        before, after = ("".join(rng.choices(noise, k=rng.randrange(9))) for _ in range(2))
        written = rng.choice(forms)(value).replace(" ", rng.choice([" ", "\r\n", "\xa0", " \t"]))
        assert marked(value, f"{before} {written} {after}") == f"{before} ⟦{written}⟧ {after}"


def test_any_text_and_values_give_spans_within_the_text():
    rng = random.Random(2)
    pieces = [*"0123456789 .,:/-+'()%$\n½年月時e\0\u0301\u200d…²İ٣", "12", "2025", "000", "  "]
    pieces += ["may", "pm", "h", "one", "hundred", "million", "point", "half", "and", "a", "first"]
    values = [1, 2, 12, -1, 0.5, "2025-05-12", "12:00:00", "2025-05-01T01:00:00", "PT1H", "P"]
    for _ in range(600):
        text = "".join(rng.choices(pieces, k=rng.randrange(30)))
        start = rng.randrange(len(text) + 1)
        wanted = [
            Wanted(tuple(rng.choices(["a", "month", 0, 1], k=rng.randrange(4))), value)
            for value in [*rng.choices(values, k=6), text[start : start + 6], text]
        ]
        for span in filter(None, locate(text, wanted)):
            assert 0 <= span.start < span.end <= len(text)


@pytest.mark.parametrize("unit", ["1", "a", "a ", "1 ", "1,", "111 ", "1.", "one ", " ", "\u0301"])
def test_time_is_in_proportion_to_a_text_that_repeats(unit):
    def seconds(count):
        text = unit * (count // len(unit))
        values = [unit, 1, text[: count // 4], text[: count // 4] + "-x", Decimal("1e400")]
        values += [10**5000, "2025-01-01T01:01:00", "PT1H", *[unit] * (count // 100)]
        start = time.process_time()
        locate(text, [Wanted((at, "a"), value) for at, value in enumerate(values)])
        return time.process_time() - start

    assert seconds(12_000) < 30 * min(seconds(1_000), seconds(1_000)) + 0.05
