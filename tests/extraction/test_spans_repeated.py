"""Which occurrence a value gets. In a document, `⟦pointer|words⟧` marks the right one.

The documents and their marks are model-written.
"""

import random
import re

import pytest

from guided.extraction.spans import Wanted, locate

MARK = re.compile(r"⟦([^|]*)\|([^⟧]*)⟧")


def rows(keys, *values):
    return [dict(zip(keys.split(), row, strict=True)) for row in values]


DOCUMENTS = {
    "equal items": (["tea", "milk", "tea", "tea"], "⟦0|tea⟧, ⟦1|milk⟧, ⟦2|tea⟧ and more ⟦3|tea⟧"),
    "within another": (
        {"city": "York", "shop": "New York Pizza"},
        "⟦shop|New York Pizza⟧ has opened in ⟦city|York⟧.",
    ),
    "one for all": ({"a": "Oslo", "b": "oslo"}, "in ⟦a b|Oslo⟧"),
    "no labels": ({"a": 7, "b": 7}, "⟦a|7⟧ and ⟦b|7⟧"),
    "totals": (
        {"total": 50, "subtotal": 50, "tax": 0},
        "Sub-total: ⟦subtotal|50.00⟧ VAT: ⟦tax|0.00⟧ Total: ⟦total|50.00⟧",
    ),
    "dates": (
        {"dueDate": "2025-04-13", "issued": "2025-04-13"},
        "Issued on ⟦issued|13/04/2025⟧. Payment is due on receipt, ⟦dueDate|13 April 2025⟧.",
    ),
    "labels after": (
        {"children": 2, "adults": 2, "nights": 2},
        "A room for ⟦adults|2⟧ adults and ⟦children|2⟧ children, for ⟦nights|two⟧ nights.",
    ),
    "counts first": (
        rows("name count", ("apples", 2), ("pears", 2), ("plums", 3), ("figs", 2)),
        "⟦0/count|2⟧ apples ⟦1/count|2⟧ pears ⟦2/count|3⟧ plums ⟦3/count|2⟧ figs",
    ),
    "shared": (
        rows("name city", ("Ann", "Paris"), ("Bob", "Paris"), ("Cy", "Paris")),
        "Ann and Bob live in ⟦0/city 1/city|Paris⟧. Cy moved to ⟦2/city|Paris⟧ later.",
    ),
    "out of order": (
        {"people": rows("name city age", ("Bob", "Paris", 30), ("Ann", "Paris", 30))},
        "Paris office\n\nAnn, ⟦people/1/age|30⟧, lives in ⟦people/1/city|Paris⟧. "
        "Bob is ⟦people/0/age|30⟧ too, and works in ⟦people/0/city|Paris⟧.",
    ),
    "invoice": (
        {
            "number": "2",
            "items": rows(
                "name quantity price amount",
                ("Widget", 1, 25, 25),
                ("Gadget", 2, 12.5, 25),
                ("Widget", 2, 25, 50),
            ),
            "subtotal": 100,
            "shipping": 25,
            "total": 125,
            "balance_due": 125,
        },
        """Page 1 of 2
Invoice no. ⟦number|2⟧

#  Item    Qty  Price   Total
1  ⟦items/0/name|Widget⟧  ⟦items/0/quantity|1⟧  $⟦items/0/price|25.00⟧  $⟦items/0/amount|25.00⟧
2  Gadget  ⟦items/1/quantity|2⟧  $12.50  $⟦items/1/amount|25.00⟧
3  ⟦items/2/name|Widget⟧  ⟦items/2/quantity|2⟧  $⟦items/2/price|25.00⟧  $50.00

Subtotal  $100.00
Shipping  $⟦shipping|25.00⟧
Total     $⟦total|125.00⟧
Balance due  $⟦balance_due|125.00⟧""",
    ),
    "addresses": (
        {
            "shipping": {"name": "Ann Lee", "street": "4 Mill Lane", "city": "Leeds"},
            "billing": {"name": "Ann Lee", "street": "9 High Street", "city": "Leeds"},
        },
        """Leeds Garden Supplies

Bill to:
⟦billing/name|Ann Lee⟧
9 High Street
⟦billing/city|Leeds⟧

Ship to:
⟦shipping/name|Ann Lee⟧
4 Mill Lane
⟦shipping/city|Leeds⟧""",
    ),
    "cv": (
        {
            "city": "Berlin",
            "jobs": [
                {"title": "Engineer", "firm": "Acme", "city": "Berlin", "from": 2021}
                | {"tools": ["Python", "SQL"]},
                {"title": "Engineer", "firm": "Initech", "city": "Berlin", "from": 2018}
                | {"to": 2021, "tools": ["SQL", "Python"]},
            ],
            "degree": {"school": "TU Berlin", "year": 2018},
            "skills": ["Python", "Go", "SQL"],
        },
        """Ann Lee, ⟦city|Berlin⟧
Engineer who likes Python and SQL.

Experience
⟦jobs/0/title|Engineer⟧, Acme, ⟦jobs/0/city|Berlin⟧ (⟦jobs/0/from|2021⟧ - now)
Built pipelines in ⟦jobs/0/tools/0|Python⟧ and ⟦jobs/0/tools/1|SQL⟧.
⟦jobs/1/title|Engineer⟧, Initech, ⟦jobs/1/city|Berlin⟧ (⟦jobs/1/from|2018⟧ - ⟦jobs/1/to|2021⟧)
Wrote ⟦jobs/1/tools/0|SQL⟧ reports and ⟦jobs/1/tools/1|Python⟧ scripts.

Education
TU Berlin, ⟦degree/year|2018⟧

Skills: ⟦skills/0|Python⟧, Go, ⟦skills/2|SQL⟧""",
    ),
    "e-mail": (
        {"recipient": "Bob", "sender": "Ann", "meeting": {"room": 4, "start": "15:00:00"}},
        """From: ⟦sender|Ann⟧
To: ⟦recipient|Bob⟧
Sent: 4 May, 15:00

Hi Bob, the 4 of us meet tomorrow at ⟦meeting/start|3pm⟧ in room ⟦meeting/room|4⟧.
Ann""",
    ),
    "cards": (
        rows("name age city", ("Ann", 30, "Rome"), ("Bob", 30, "Rome"), ("Cy", 41, "Rome")),
        """Name: Di
Age: 30
City: Rome
Name: Ann
Age: ⟦0/age|30⟧
City: ⟦0/city|Rome⟧
Name: Bob
Age: ⟦1/age|30⟧
City: ⟦1/city|Rome⟧
Name: Cy
Age: 41
City: ⟦2/city|Rome⟧""",
    ),
    "headings": (
        dict.fromkeys(["invoice_date", "due_date", "delivery_date"], "2025-01-10"),
        """Due date     Invoice date   Delivery date
⟦due_date|10/01/2025⟧   ⟦invoice_date|10/01/2025⟧     ⟦delivery_date|10/01/2025⟧""",
    ),
    "one stem": (
        {"employee": 150, "employer": 150},
        "Pension (employer): ⟦employer|150.00⟧\nPension (employee): ⟦employee|150.00⟧",
    ),
    "a draw": (
        rows("home away scored conceded", ("Leeds", "York", 2, 2)),
        "Leeds ⟦0/scored|2⟧-⟦0/conceded|2⟧ York",
    ),
    "a label that suits two": (
        {"name": "Jean", "birth_year": 1901, "spouse": {"name": "Anne", "birth_year": 1901}},
        "Jean was born in Lyon in ⟦birth_year|1901⟧. "
        "He married Anne (born ⟦spouse/birth_year|1901⟧).",
    ),
    "flights": (
        rows(
            "origin destination date",
            ("Oslo", "Rome", "2025-05-02"),
            ("Rome", "Cairo", "2025-05-02"),
            ("Cairo", "Oslo", "2025-05-09"),
        ),
        """Your 2025 trip: Oslo - Cairo
⟦0/date|2 May⟧: from ⟦0/origin|Oslo⟧ to ⟦0/destination|Rome⟧
⟦1/date|2 May⟧: from ⟦1/origin|Rome⟧ to ⟦1/destination|Cairo⟧
9 May: from ⟦2/origin|Cairo⟧ to ⟦2/destination|Oslo⟧""",
    ),
}


def leaves(data, path=()):
    if not isinstance(data, dict | list):
        return [Wanted(path, data)]
    members = data.items() if isinstance(data, dict) else enumerate(data)
    return [leaf for key, member in members for leaf in leaves(member, (*path, key))]


def compare(data, document):
    """The spans found and the spans marked, by pointer."""
    right, removed = {}, 0
    for mark in MARK.finditer(document):
        start = mark.start() - removed
        right |= dict.fromkeys(mark[1].split(), (start, start + len(mark[2])))
        removed += len(mark[0]) - len(mark[2])
    wanted = leaves(data)
    pointers = ["/".join(map(str, each.path)) for each in wanted]
    found = dict(zip(pointers, locate(MARK.sub(r"\2", document), wanted), strict=True))
    return {pointer: found[pointer] for pointer in right}, right


@pytest.mark.parametrize("name", DOCUMENTS)
def test_each_value_gets_its_own_occurrence(name):
    found, right = compare(*DOCUMENTS[name])
    assert found == right


def test_a_description_decides():
    wanted = [Wanted(("n",), 12, "The number of guests"), Wanted(("m",), 12, "Which table")]
    assert locate("Table 12, guests: 12", wanted) == [(18, 20), (6, 8)]


def test_an_exact_occurrence_is_preferred_among_many():
    assert locate("rome " * 50 + "Rome", [Wanted(("a",), "Rome")]) == [(250, 254)]


def test_more_items_than_occurrences_use_them_all():
    spans = locate("a " * 20, leaves(["a"] * 25))
    assert spans == sorted(spans)
    assert len(set(spans)) == 20


@pytest.mark.parametrize("seed", range(24))
def test_each_cell_of_a_table_is_found_in_its_row(seed):
    rng = random.Random(seed)
    names = [f"part {a}{b}" for a in "abcdef" for b in "uvwxyz"]
    rng.shuffle(names)
    items = [
        {"name": name, "count": rng.randint(1, 3), "colour": rng.choice(["red", "blue"])}
        | {"price": rng.choice([9.5, 20.25])}
        for name in (names if seed % 2 else rng.choices(names[:3], k=30))
    ]
    columns, between = rng.sample(list(items[0]), 4), rng.choice([",", " | ", "\t", "  "])
    lines = [
        between.join(f"⟦{number}/{key}|{item[key]}⟧" for key in columns)
        for number, item in enumerate(items)
    ]
    found, right = compare(items, "\n".join([between.join(columns), *lines]))
    assert found == right
