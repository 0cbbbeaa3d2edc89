"""Each format's terms, against examples and against other implementations."""

import datetime
import ipaddress
import random
import re
import uuid
import warnings

import pytest

from guided.regex.derivatives import matches
from guided.regex.ecma import search_term
from guided.schema.read.formats import FORMAT_NAMES, find_format
from random_matches import mutated, random_match

# Strings that are allowed; valid but left out; and invalid.
EXAMPLES = {
    "date": (["2000-02-29", "9999-12-31"], ["0000-02-29"], ["1900-02-29", "2031-4-05"]),
    "time": (
        ["07:15:00.250+05:45", "00:00:00z"],
        ["00:59:60+01:00", "23:59:60.5Z"],
        ["07:15:00", "07:15Z", "07:15:00.Z", "11:59:60Z", "07:15:00+0545"],
    ),
    "date-time": (
        ["2031-04-05T07:15:00Z", "2031-04-05t07:15:00-03:30"],
        ["2015-06-30T23:59:60Z", "2017-01-01T00:59:60+01:00", "0000-01-01T00:00:00Z"],
        ["2031-04-05 07:15:00Z", "2031-04-31T07:15:00Z", "2015-06-29T23:59:60Z"],
    ),
    "duration": (
        ["P3Y6M4DT12H30M5S", "P52W", "PT90M", "P3YT5S"],
        ["PT9999999H"],
        ["P", "P3DT", "P3Y4D", "PT1.5H", "P1W2D", "P5H"],
    ),
    "email": (
        ["a+b@c.d", "o'x.y@a-b.io", "root@localhost", "a@xn--mnchen-3ya.de"],
        ["a@c", "a@ab--c.io", "a@b.1", r'"a\"@ b"@c.d', "a@[10.0.0.01]", "a@[IPv6:fe80::1]"],
        ["a", "a@b@c", "a@-b", "a@b-", "a@b.", "é@b", '"a"b@c', "a@[::1]", "a(b)@c"],
    ),
    "idn-email": (["zoë@münchen.de", "a@b.c", "用户@例子.中国"], ["a@مصر"], ["é", "é@", "é@a b"]),
    "hostname": (
        ["a", "3com.net", "x", "xn", "xn-a", "x-n", "ab--c", "xn" + "a" * 61, "a." * 126 + "a"],
        ["xn--mnchen-3ya.de"],
        ["", "a.", "a..b", "a_b", "xn-", "x-", "Xn--0", "é", "x" * 64, "a." * 126 + "ab"],
    ),
    "idn-hostname": (
        ["straße.de", "пример.рф", "例え.jp", "a.b.c.d.e.F"],
        ["مصر", "donaudampfschifffahrtskapitän.de"],
        ["", "é-", "ab--é", "É.fr", "\u0301a", "a☃", "é" * 62],
    ),
    "ipv4": (["8.8.4.4"], [], ["8.8.4", "8.8.4.04", "8.8.4.260"]),
    "ipv6": (["1:2:3:4:5:6:7::", "::1.2.3.4"], [], ["1::2::3", "1:2:3:4::5:6:7:8", "::1%1"]),
    "uri": (
        ["a:", "s3://u:p@h:1/a//b?c/?#d/?", "file:///a", "a://[::]:", "a:%2F", "HTTP://*.a.b:80"],
        ["a://[v1.x]", "a://h:65536", "a://u@", "http:", "http://a.1", "file://h:1/a"],
        ["", "a", "/a:b", "a://h:p", "a:b#c#d", "a:%2", "a:é", "a://[h]", "a:b c"],
    ),
    "uri-reference": (["", "../a:b", "//h", "?", "a@b", "a:b"], [], [":a", "+a:b", "a|b", "é"]),
    "iri": (["a://é/ü?\ue000#ß"], [], ["é:a", "é", "a:\ue000", "a:\u200e", "a:\ufffe"]),
    "iri-reference": (["é/ü", "#😀"], [], ["é:a", "é ü", "#\ue000"]),
    "uri-template": (
        ["/é/{id}{?a.b,c*,d:99}", "{%2F}[]"],
        ["{!a}"],
        ["{a", "{a b}", "{a:1*}", "{a-b}", "{{a}}", "%", "<"],
    ),
    "uuid": (["0a1B2c3D-0000-ffff-FFFF-123456789abc"], [], ["0a1b2c3d" * 4]),
    "json-pointer": (["", "//", "/a b/~01"], [], ["a/b", "/a~", "/~a"]),
    "relative-json-pointer": (["0", "12#", "3/a~1"], ["0+1/a"], ["", "00", "1a", "#"]),
    "regex": (
        [
            "",
            r"^[\w.+-]+@[a-z0-9-_]+(\.[A-Za-z]{2,63})+$",
            r"^(?=.*\d)(?!.*\s).{8,}?$",
            r"\b(?:(a|[^\]^])*|\u00e9{10,15})\/",
            "((((a))))",
        ],
        ["(((((a)))))", r"(a)\1", "(?<=a)"],
        ["(", "a)", "[a", "+", "a**", "^*", "a{3,2}", "a{21,20}", "[z-a]", r"[\d-a]", "\\"],
    ),
}


def allows(name, text):
    found = find_format(name)
    return len(text) <= found.most and matches(found.term, text)


def samples(name, count=300, length=30):
    rng = random.Random(name)
    return [random_match(rng, find_format(name).term, length) for _ in range(count)]


def parses(parser, text):
    try:
        parser(text)
    except (ValueError, re.error):
        return False
    return True


@pytest.mark.parametrize("name", FORMAT_NAMES)
def test_examples(name):
    allowed, left_out, invalid = EXAMPLES[name]
    assert [text for text in allowed + left_out + invalid if allows(name, text)] == allowed
    assert all(matches(find_format(name).upper, text) for text in allowed + left_out)
    assert bool(left_out) == (find_format(name).loss is not None)


@pytest.mark.parametrize("name", FORMAT_NAMES)
def test_the_terms_are_plain_and_nested(name):
    found = find_format(name)
    assert found is find_format(name)
    assert found.term.exact
    assert (found.term is found.upper) == (found.loss is None)
    assert [text for text in samples(name, 40) if not matches(found.upper, text)] == []


@pytest.mark.parametrize("name", ["int32", "Date", ""])
def test_an_unknown_name_has_no_format(name):
    assert find_format(name) is None


def test_dates_agree_with_the_calendar():
    dates = [f"{year:04}-02-29" for year in range(10_000)]
    dates += [f"2023-{month:02}-{day:02}" for month in range(14) for day in range(33)]
    valid = [text for text in dates if parses(datetime.date.fromisoformat, text)]
    assert [text for text in dates if allows("date", text)] == valid


def test_date_times_are_real_moments():
    def read(text):
        # strptime takes six digits of a fraction at most, and datetime has no leap seconds.
        text = re.sub(r"\.\d+", "", text.upper()).replace("T23:59:60", "T23:59:59")
        datetime.datetime.strptime(text, "%Y-%m-%dT%H:%M:%S%z")

    assert [text for text in samples("date-time") if not parses(read, text)] == []


def read_uuid(text):
    if str(uuid.UUID(text)) != text.lower():
        raise ValueError(text)


@pytest.mark.parametrize(
    ("name", "parser"),
    [("ipv4", ipaddress.IPv4Address), ("ipv6", ipaddress.IPv6Address), ("uuid", read_uuid)],
)
def test_near_misses_are_judged_as_the_standard_library_does(name, parser):
    rng = random.Random(0)
    texts = samples(name)
    texts += [mutated(rng, text, "01569afg:.-") for text in texts for _ in range(5)]
    assert [text for text in texts if allows(name, text) != parses(parser, text)] == []


def is_uri_reference(text, needs_scheme):
    """Splits as appendix B of RFC 3986 does, and then checks each part."""

    def made_of(part, extra):
        return re.fullmatch(rf"([\w.~!$&'()*+,;={extra}-]|%[\da-fA-F]{{2}})*", part or "", re.ASCII)

    split = r"(?s)(?:([^:/?#]*):)?(?://([^/?#]*))?([^?#]*)(?:\?([^#]*))?(?:#(.*))?"
    scheme, authority, path, query, fragment = re.fullmatch(split, text).groups()
    user, _, server = (authority or "").rpartition("@")
    host = re.sub(r":[0-9]*\Z", "", server)
    if host.startswith("[") and host.endswith("]"):
        future = re.fullmatch(r"(?ai)\[v[\da-f]+\.[\w.~!$&'()*+,;=:-]+\]", host)
        host_is_valid = future or ("%" not in host and parses(ipaddress.IPv6Address, host[1:-1]))
    else:
        host_is_valid = made_of(host, "")
    return bool(
        (not needs_scheme if scheme is None else re.fullmatch(r"(?ai)[a-z][a-z\d+.-]*", scheme))
        and host_is_valid
        and made_of(user, ":")
        and made_of(path, ":@/")
        and made_of(query, ":@/?")
        and made_of(fragment, ":@/?")
    )


@pytest.mark.parametrize("name", ["uri", "uri-reference"])
def test_uris_agree_with_a_parser_that_splits_them(name):
    rng = random.Random(0)
    pieces = ["a", "1", ":", "/", "//", "@", "?", "#", "%41", "%", "[::1]", "[v1.a]", ".", " "]
    texts = samples(name)
    texts += [mutated(rng, text, ":/@?#%[]a1é") for text in texts for _ in range(3)]
    for _ in range(3000):
        texts.append(rng.choice(["", "a:", "a://"]) + "".join(rng.choices(pieces, k=4)))
    valid = [text for text in texts if is_uri_reference(text, name == "uri")]
    assert [text for text in texts if matches(find_format(name).upper, text)] == valid
    assert {text for text in texts if allows(name, text)} <= set(valid)


def test_host_labels_agree_with_the_rules_spelled_out():
    rng = random.Random(0)
    for _ in range(2000):
        label = "".join(rng.choices("xXnN-a", k=rng.randint(1, 5)))
        label += "a" * rng.choice([0, 0, 58, 59, 60]) + rng.choice(["", "", "-"])
        valid = len(label) <= 63 and label == label.strip("-")
        assert allows("hostname", label) == (valid and label[:4].lower() != "xn--"), label


def test_international_names_encode_under_idna():
    idna = pytest.importorskip("idna")
    far_apart = "é\ud7a3ぁ\u9fa5я\uac00α\u4e00ア\uc000\u7000"
    names = [*samples("idn-hostname", 150, 40), ".".join([far_apart] * 4)]
    assert all(allows("idn-hostname", name) for name in names)
    assert [name for name in names if not parses(idna.encode, name)] == []


def test_regexes_compile():
    patterns = samples("regex", 400, 15)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # about `&&` and the like in a class
        assert [text for text in patterns if not parses(re.compile, text)] == []
    assert [text for text in patterns if not parses(search_term, text)] == []
