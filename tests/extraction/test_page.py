"""A result as HTML and as a `repr`."""

import random
import re
from decimal import Decimal
from html.parser import HTMLParser

import pytest

from guided import GuidedError
from guided.extraction.result import Extraction, Field, Span


class Page(HTMLParser):
    """What a browser would make of it."""

    def __init__(self, source):
        super().__init__()
        self.open, self.elements, self.tables = [], [], []
        self.text, self.marks, self.style = "", [], ""
        self.feed(source)
        assert self.open == []

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        if tag != "meta":
            self.open.append(self.elements[-1])
        if tag == "tbody":
            self.tables.append([])
        elif tag == "tr" and self.is_in("tbody"):
            self.tables[-1].append([])
        elif tag == "td":
            self.tables[-1][-1].append("")

    def handle_endtag(self, tag):
        assert self.open.pop()[0] == tag

    def is_in(self, name):
        return any(name in (tag, attributes.get("class")) for tag, attributes in self.open)

    def handle_data(self, data):
        if self.is_in("g-text") and not self.is_in("summary"):
            self.text += data
            self.marks += [{each["title"] for tag, each in self.open if tag == "mark"}] * len(data)
        elif self.is_in("td"):
            self.tables[-1][-1][-1] += data
        elif self.is_in("style"):
            self.style += data

    def values_of(self, attribute):
        return [each[attribute] for _, each in self.elements if attribute in each]


def field(value, span=None, confidence=0.5, was_forced=False, others=()):
    return Field(value, confidence, span and Span(*span), was_forced, others)


INVOICE = Extraction(
    {"to": "Ann", "total": 12500},
    {
        "/to": field("Ann", (0, 3), 0.987),
        "/total": field(12500, (10, 16), was_forced=True, others=(field(Decimal(40), (20, 22)),)),
        "/topic": field("null"),
        "/note": field(None),
        "/paid": field(False),
        "/tags": field([]),
    },
    {"/city": field("Oslo", confidence=0.04)},
    "Ann owes\n$12,500 or 40 €",
)


def test_the_tables_have_every_value():
    assert Page(INVOICE.to_html()).tables == [
        [
            ["/to", "Ann", "0–3", "0.99"],
            ["/total", "12500", "10–16 12,500", "0.50 forced"],
            ["↳ also read as", "40", "20–22", "0.50"],
            ["/topic", "null", "not found", "0.50"],
            ["/note", "null", "–", "0.50"],
            ["/paid", "false", "–", "0.50"],
            ["/tags", "[]", "–", "0.50"],
        ],
        [["/city", "Oslo", "not found", "0.04"]],
    ]


def test_each_span_is_named_and_linked_to():
    page = Page(INVOICE._repr_html_())
    assert page.values_of("data-name") == ["to", "total", "total"]
    assert page.values_of("href") == [f"#{name}" for name in page.values_of("id")]
    bare = Page(Extraction("Ann", {"": field("Ann", (0, 3))}, {}, "Ann")._repr_html_())
    assert bare.values_of("data-name") == ["value"]
    assert not set(bare.values_of("id")) & set(page.values_of("id"))


def test_spans_that_overlap_mark_their_own_characters():
    rng = random.Random(0)
    for _ in range(100):
        text = "".join(rng.choices("ab <&\n'\"א😀", k=12))
        spans = {name: sorted(rng.sample(range(13), 2)) for name in "xyz"}
        fields = {f"/{name}": field("", span) for name, span in spans.items()}
        page = Page(Extraction({}, fields, {}, text)._repr_html_())
        assert page.text == text
        assert page.marks == [
            {name for name, span in spans.items() if at in range(*span)} for at in range(12)
        ]


def test_markup_in_a_text_a_key_or_a_value_stays_text():
    markup = "\"'></style></div><script>x</script><img src=x>&amp;"
    one = field(markup, (1, 30), others=(field(markup),))
    page = Page(Extraction({}, {markup: one}, {markup: one}, markup).to_html())
    assert page.text == markup
    assert [table[0][:2] for table in page.tables] == [[markup, markup]] * 2
    assert set(page.values_of("data-name")) == {markup}
    assert not {"script", "img", "link"} & {tag for tag, _ in page.elements}
    assert not re.search(r"url\(|@import", page.style)


def test_no_style_reaches_the_rest_of_a_notebook():
    selectors = re.findall(r"([^{}]+)\{", Page(INVOICE._repr_html_()).style)
    each = [part for rule in selectors for part in re.sub(r"\(.*?\)", "", rule).split(",")]
    assert len(each) > 10
    assert [part for part in each if not part.strip().startswith(".guided-extraction")] == []


def test_a_long_text_is_folded_and_whole():
    text = "word " * 4000 + "Ann " + "x" * 9000
    page = Page(Extraction({}, {"/a": field("Ann", (20000, 20003))}, {}, text).to_html())
    assert page.text == text
    assert [tag for tag, _ in page.elements].count("details") == 2


def test_a_page_grows_in_proportion_to_nested_spans():
    fields = {f"/{at}": field(1, (at, 4000 - at)) for at in range(2000)}
    assert len(Extraction({}, fields, {}, "a" * 4000).to_html()) < 2000 * 1500


def test_a_file_is_utf_8(tmp_path):
    Extraction(None, {"/n": field(10**5000)}, {}, "é 東京 \ud800\0").save_html(tmp_path / "a.html")
    page = Page((tmp_path / "a.html").read_text("utf-8"))
    assert page.values_of("charset") == ["utf-8"]
    assert page.text == "é 東京 \ufffd\ufffd"


@pytest.mark.parametrize("name", ["missing/a.html", ".", "a\0b"])
def test_a_file_that_cannot_be_written_is_named(name, tmp_path):
    with pytest.raises(GuidedError, match=f"cannot write .*{tmp_path.name}"):
        INVOICE.save_html(tmp_path / name)


def test_what_is_no_path_is_refused():
    with pytest.raises(GuidedError, match="path of a file, not None"):
        INVOICE.save_html(None)


def test_a_repr_has_a_line_for_each_field():
    lines = repr(INVOICE).splitlines()
    assert lines[1] == "  value={'to': 'Ann', 'total': 12500},"
    assert lines[3] == "    '/to': Field(value='Ann', confidence=0.99, span=(0, 3)),"
    assert "was_forced=True, others=[Decimal('40')]" in lines[4]


def test_a_repr_is_short_however_large_the_result():
    text = "word " * 10_000
    fields = {f"/{at}": field(text, (0, 50_000)) for at in range(1000)}
    shown = repr(Extraction([text], fields, fields, text))
    assert len(shown) < 7000
    assert "and 980 more" in shown
