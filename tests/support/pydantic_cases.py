"""Types, each with texts that can be written and texts that Pydantic refuses."""

import collections
import dataclasses
import enum
import ipaddress
import re
from collections.abc import Hashable, Iterable, Sequence
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import pydantic as p
from pydantic import AliasChoices, AliasPath, BaseModel, ConfigDict, Field
from typing_extensions import NotRequired, TypeAliasType, TypedDict

PLUS_TWO = timezone(timedelta(hours=2))
ID = "7c1d2f40-5b6e-{}a38-9d12-0e3f4a5b6c7d"
SAME = p.AfterValidator(lambda value: value)


def of(type_, **constraints):
    return Annotated[type_, Field(**constraints)]


def configured(type_, **config):
    return p.TypeAdapter(type_, config=ConfigDict(**config))


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 5


class Colour(enum.Enum):
    RED = "red"
    DAY = date(2020, 1, 1)
    ONE = 1.0


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Point(BaseModel, frozen=True):
    x: int
    y: bool = False


class Pair(NamedTuple):
    left: date
    right: p.UUID4 | None = None


class Aliased(BaseModel, extra="forbid"):
    plain: int = Field(alias="Plain")
    first: bool = Field(validation_alias=AliasPath("names", 0))
    last: date = Field(validation_alias=AliasPath("names", -1))
    city: bool = Field(False, validation_alias=AliasPath("home", "city"))
    code: int = Field(0, validation_alias=AliasPath("home", "codes", 1))


class Open(BaseModel, extra="allow", populate_by_name=True):
    size: int = Field(0, validation_alias=AliasChoices("a", "b", AliasPath("c", 0)))


class Extras(BaseModel, extra="allow"):
    __pydantic_extra__: dict[of(str, max_length=1), date]
    name: bool


class Tidy(BaseModel, str_strip_whitespace=True, str_min_length=2, str_max_length=3):
    word: str
    point: dict[str, bool] = {}


class Dumping(BaseModel, json_schema_mode_override="serialization"):
    when: bool = Field(validation_alias="in", serialization_alias="out")


@p.dataclasses.dataclass(config=ConfigDict(extra="forbid"))
class Derived:
    given: time = Field(alias="Given")
    made: int = dataclasses.field(default=0, init=False)


class Event(TypedDict):
    at: Annotated[p.NaiveDatetime, Field(alias="At")]
    took: NotRequired[timedelta]


class Cat(BaseModel):
    kind: Literal["cat"] = Field("cat", alias="Kind")
    born: p.PastDate


class Dog(BaseModel):
    kind: Literal["dog"] = Field("dog", alias="Kind")
    born: date


class Tree(BaseModel):
    price: of(Decimal, gt=0)
    twigs: of(list["Tree"], max_length=1) = []


Day = TypeAliasType("Day", date)
Pet = of(Cat | Dog, discriminator="kind")

CASES = {
    "date": (date, ["2024-02-29"], ["2023-02-29", "0000-01-01"]),
    "date between": (
        of(date, gt=date(2019, 12, 31), le=date(2024, 2, 28)),
        ["2020-01-01", "2024-02-28"],
        ["2019-12-31", "2024-02-29"],
    ),
    "PastDate": (p.PastDate, ["1999-01-01"], ["2999-01-01"]),
    "FutureDate": (p.FutureDate, ["2999-01-01"], ["1999-01-01"]),
    "time": (time, ["07:15:00", "07:15:00.250000+05:45"], ["23:59:60Z", "24:00:00"]),
    "time between": (
        of(time, ge=time(9), lt=time(17, 30)),
        ["09:00:00", "17:29:59.999999Z"],
        ["08:59:59.999999", "17:30:00"],
    ),
    "time aware": (
        of(time, gt=time(9, tzinfo=PLUS_TWO)),
        ["07:00:01Z", "09:00:01"],
        ["07:00:00Z", "10:00:00+05:30"],
    ),
    "datetime": (
        datetime,
        ["2031-04-05T07:15:00", "2031-04-05T07:15:00Z"],
        ["2015-06-30T23:59:60Z"],
    ),
    "NaiveDatetime": (p.NaiveDatetime, ["2031-04-05T07:15:00.500000"], ["2031-04-05T07:15:00Z"]),
    "AwareDatetime": (p.AwareDatetime, ["2031-04-05T07:15:00-03:30"], ["2031-04-05T07:15:00"]),
    "PastDatetime": (p.PastDatetime, ["1999-01-01T00:00:00+01:17"], ["2999-01-01T00:00:00"]),
    "FutureDatetime": (p.FutureDatetime, ["2999-01-01T00:00:00"], ["1999-01-01T00:00:00Z"]),
    "datetime between": (
        of(datetime, gt=datetime(2020, 1, 1, tzinfo=PLUS_TWO), le=datetime(2020, 1, 1, 12)),
        ["2019-12-31T22:00:00.000001Z", "2020-01-01T12:00:00-08:00"],
        ["2019-12-31T22:00:00Z", "2020-01-01T03:00:00+05:30", "2020-01-01T12:00:01"],
    ),
    "timedelta": (
        timedelta,
        ["PT1H5S", "PT1.5S", "-P1Y35DT0.000001S", "P2W", "P2739726Y9DT23H59M59.999999S"],
        ["P", "PT9999999H", "P2739727Y"],
    ),
    "timedelta between": (
        of(timedelta, gt=timedelta(minutes=-90), le=timedelta(days=400)),
        ["PT0S", "-PT1H29M59.5S", "PT90M", "P400D", "P1Y35D", "P57W"],
        ["-PT90M", "P1Y35DT0.1S", "P58W"],
    ),
    "timedelta positive": (of(timedelta, gt=0), ["PT0.000001S"], ["PT0S", "-P1D"]),
    "timedelta step": (
        of(timedelta, multiple_of=timedelta(minutes=15)),
        ["P1DT1H45M", "PT900S"],
        ["PT1H5M", "PT1S"],
    ),
    "UUID": (UUID, [ID.format(0)], ["ticket-1"]),
    **{
        f"UUID{n}": (getattr(p, f"UUID{n}"), [ID.format(n)], [ID.format(2)])
        for n in (1, 3, 4, 5, 6, 7, 8)
    },
    "Decimal": (Decimal, ["-12.50", 3.25, "1E+3", "1.5E-7", "0E-8"], ["twelve", "", "NaN"]),
    "Decimal money": (
        of(Decimal, max_digits=5, decimal_places=2, ge=0),
        ["999.99", 0.07, "12.340", "1E+2"],
        ["1000", 1000, "0.001", 0.001, "-1"],
    ),
    "Decimal digits": (
        of(Decimal, max_digits=3),
        ["123", "0.123", 12.3],
        ["1234", 1.234, "0.0001"],
    ),
    "Decimal no whole": (of(Decimal, max_digits=2, decimal_places=2), ["0.00", -0.12], [0, "0", 1]),
    "Decimal places": (of(Decimal, decimal_places=0), ["12", "12.0", 12], ["12.5"]),
    "Decimal long": (of(Decimal, max_digits=30, decimal_places=10), ["1" * 20 + ".5"], ["1" * 21]),
    "Decimal between": (
        of(Decimal, gt=Decimal("-0.5"), lt=Decimal("10.00000000000000000001")),
        ["-0.499", "10.00", 9.5],
        ["-0.50", -0.5, "10.1"],
    ),
    "Decimal step": (of(Decimal, multiple_of=Decimal("0.25")), ["1.75", "3", -2.5], ["1.7", 0.3]),
    "Decimal thousands": (of(Decimal, multiple_of=50_000), ["150000", "0"], ["15000", 70_000]),
    "Decimal infinite": (of(Decimal, allow_inf_nan=True), ["Infinity", "1"], ["big"]),
    "Fraction": (Fraction, ["-22/7", "3", 1.5], ["1/0", "half"]),
    "Fraction positive": (of(Fraction, gt=0), ["1/1000"], ["0/3", "-1/2"]),
    "Fraction between": (of(Fraction, ge=Fraction(1, 3), lt=2), ["1/3", "1.5"], ["33/100", "4/2"]),
    "Fraction step": (of(Fraction, multiple_of=Fraction(1, 6)), ["1/2", "5/6", "2"], ["1/4"]),
    "complex": (complex, ["1+2j", "-2.5j", 3], ["1+2i"]),
    "complex strict": (of(complex, strict=True), ["1-2j"], [3]),
    "float step": (of(float, multiple_of=0.01), [0.07, 1234567.89], [0.001, 123456789.07]),
    "float bounded": (of(float, gt=Decimal("0.1"), lt=Fraction(1, 3)), [0.25], [0.1, 0.34]),
    "float halves": (of(float, multiple_of=0.5), [123456789.5], [0.3]),
    "strict": (
        tuple[p.StrictInt, p.StrictFloat, p.StrictBool, p.StrictStr, p.StrictBytes],
        [[1, 2.5, True, "a", "b"]],
        [[1.5, 2, True, "a", "b"]],
    ),
    "strict config": (
        configured(tuple[date, timedelta, UUID, Decimal, Level, Colour, set[int]], strict=True),
        [["2020-01-01", "P1D", ID.format(1), "1.5", 5, "red", [1]]],
        [[]],
    ),
    "ByteSize": (p.ByteSize, [1024, "1.5 GiB", "3kb"], ["3 parsecs", -1]),
    "ByteSize bounded": (of(p.ByteSize, le=1000), [1000], [1001, "2kb"]),
    "AnyUrl": (
        p.AnyUrl,
        ["mailto:a@b.c", "s3://u:p@h:1/a?b#c", "sqlite:///a.db", "https://a.b/?q=[1]|{2}"],
        ["a", "http:", "a://h:65536", "http://a.1", "http://xn--a"],
    ),
    "HttpUrl": (
        p.HttpUrl,
        ["https://example.com", "http://[::1]:80/a", "https://münchen.de/straße"],
        ["ftp://a.b", "https://", "http://1.2.3.256"],
    ),
    "AnyHttpUrl": (p.AnyHttpUrl, ["http://localhost:8000/"], ["ws://a"]),
    "FileUrl": (p.FileUrl, ["file:///etc/hosts", "file://host/a"], ["file://h:1/a"]),
    "FtpUrl": (p.FtpUrl, ["ftp://a.b/c"], ["http://a.b"]),
    "WebsocketUrl": (p.WebsocketUrl, ["wss://a.b/c"], ["http://a.b"]),
    "PostgresDsn": (p.PostgresDsn, ["postgresql+asyncpg://u:p@a:1,b:2/d"], ["postgres:///d"]),
    **{
        name: (getattr(p, name), [f"{scheme}://u:p@host:1/0"], ["other://host", f"{scheme}"])
        for name, scheme in [
            ("CockroachDsn", "cockroachdb"),
            ("AmqpDsn", "amqps"),
            ("RedisDsn", "redis"),
            ("MongoDsn", "mongodb"),
            ("KafkaDsn", "kafka"),
            ("NatsDsn", "ws"),
            ("MySQLDsn", "mysql+pymysql"),
            ("MariaDBDsn", "mariadb"),
            ("ClickHouseDsn", "clickhouse"),
            ("SnowflakeDsn", "snowflake"),
        ]
    },
    "UrlConstraints": (
        Annotated[p.AnyUrl, p.UrlConstraints(max_length=40, allowed_schemes=["s3", "https"])],
        ["s3://bucket/key", "s3://a/é"],
        ["http://a", "s3://" + "a" * 36],
    ),
    "URL with a host": (
        Annotated[p.AnyUrl, p.UrlConstraints(host_required=True)],
        ["a://b"],
        ["a:b"],
    ),
    "URL strict": (
        of(p.AnyUrl, strict=True),
        ["https://a.b/é%20?c#d", "file:///a", "urn:a:b", "https://u:p%40@a.b"],
        ["https://a.b/{c}", "https://a.b/%", "https://a.b/#c#d"],
    ),
    "DSN strict": (
        configured(p.PostgresDsn, strict=True),
        ["postgres://u:p@a,b/c"],
        ["postgres://a/|"],
    ),
    "URL measured late": (of(p.HttpUrl, max_length=12), ["http://a.bc/"], ["http://a.bcd"]),
    "EmailStr": (
        p.EmailStr,
        ["o'x.y+z@mail.example.com", "zoë@münchen.de"],
        ["a@b", "a@b.test", '"a"@b.com', "a@[1.2.3.4]", "a@ab--c.de", f"a@{'b' * 64}.de"],
    ),
    "EmailStr limited": (of(p.EmailStr, max_length=9, pattern="^a"), ["ab@cd.com"], ["b@c.de"]),
    "NameEmail": (p.NameEmail, ["Ann Lee <a@b.de>", '"a@b" <a@b.de>'], ["Ann", "Ann <a>"]),
    "IPv4Address": (ipaddress.IPv4Address, ["10.0.0.1"], ["10.0.0.01"]),
    "IPv6Address": (ipaddress.IPv6Address, ["fe80::1%eth0"], ["1::2::3"]),
    "IPvAnyAddress": (p.IPvAnyAddress, ["10.0.0.1", "::1"], ["host"]),
    "IPv4Interface": (ipaddress.IPv4Interface, ["10.0.0.1/8"], ["10.0.0.1/33"]),
    "IPv6Interface": (ipaddress.IPv6Interface, ["::1/8"], ["::1/129"]),
    "IPvAnyInterface": (p.IPvAnyInterface, ["10.0.0.1/8", "::1/8"], ["::1/"]),
    "IPv4Network": (ipaddress.IPv4Network, ["172.16.0.0/12", "0.0.0.0/0"], ["172.16.0.0/11"]),
    "IPv6Network": (
        ipaddress.IPv6Network,
        ["2001:db8::/29", "::/0", "::ffff:0:0/96", "1:0:0:8::/61", "::1/128"],
        ["2001:db8::/28", "::ffff:0:0/95"],
    ),
    "IPvAnyNetwork": (p.IPvAnyNetwork, ["10.0.0.0/7", "fe80::/10"], ["10.0.0.1/8"]),
    "Path": (Path, ["a/b c.txt"], [1]),
    "Pattern": (re.Pattern[str], [r"^[a-z]+\d{2}$"], ["(", "a**"]),
    "ZoneInfo": (ZoneInfo, ["Europe/Oslo", "UTC"], ["Europe/Atlantis"]),
    "SecretStr": (of(p.SecretStr, min_length=3, max_length=10), ["abc"], ["ab", "a" * 11]),
    "SecretBytes": (of(p.SecretBytes, max_length=10), ["é" * 5], ["é" * 6]),
    "bytes": (of(bytes, min_length=2, max_length=3), ["é", "abc", "道"], ["a", "éé"]),
    "bytes long": (of(bytes, max_length=300), ["a" * 300, "é" * 75], ["é" * 151]),
    "bytes as hex": (
        configured(of(bytes, max_length=2), val_json_bytes="hex", ser_json_bytes="hex"),
        ["00ff"],
        ["0", "000000"],
    ),
    "bytes as base64": (
        configured(of(bytes, min_length=2), val_json_bytes="base64", ser_json_bytes="base64"),
        ["-_8="],
        ["YQ==", "!"],
    ),
    "Base64Bytes": (of(p.Base64Bytes, max_length=4), ["+/8=", "YWJjZA=="], ["YQ", "YWJjZGU="]),
    "Base64UrlBytes": (p.Base64UrlBytes, ["-_8="], ["Y"]),
    "Base64Str": (p.Base64Str, ["w6nwn6aK", "YQ=="], ["/w==", "7aCA"]),
    "Base64UrlStr": (of(p.Base64UrlStr, min_length=1, max_length=5), ["Pz8_"], ["", "YWJjZGVm"]),
    "Json": (p.Json, ['{"a": [1.5, null, "\\n"]}'], ["{", "a"]),
    "Json of a list": (
        p.Json[of(list[p.PositiveInt], max_length=2)],
        ["[1, 2]"],
        ["[0]", "[1,2,3]"],
    ),
    "Json of models": (
        p.Json[dict[int, Pet | tuple[Point, of(float, lt=1)]]],
        ['{"1":{"Kind":"dog","born":"2020-01-01"},"2":[{"x":1},0.5]}'],
        ['{"1":{"born":"2020-01-01"}}', '{"a":[{"x":1},0.5]}'],
    ),
    "stripped": (
        p.constr(strip_whitespace=True, min_length=2, max_length=3),
        ["a b"],
        [" a", "a\u2003"],
    ),
    "lowered": (p.constr(to_lower=True, pattern="^[A-Za-z]$"), ["A"], ["1"]),
    "lowered first": (
        Annotated[p.constr(to_lower=True), SAME, Field(pattern="^[Ab]$")],
        ["b"],
        ["A"],
    ),
    "ASCII": (Annotated[str, p.StringConstraints(ascii_only=True)], ["a"], ["é"]),
    "Unicode classes": (
        of(str, pattern=r"^\w\d\s\W\D\S$"),
        ["é٣\x85²a\ufeff"],
        ["a1 éaa", "a1 -٣a"],
    ),
    "POSIX classes": (of(str, pattern="^[[:alpha:]--[aeiou]]+$"), ["xyz"], ["a", "x]"]),
    "compiled": (of(str, pattern=re.compile(r"^(?!b)\w$", re.IGNORECASE)), ["é", "a\n"], ["B"]),
    "python-re": (
        configured(of(str, pattern=r"(?<=a)\w"), regex_engine="python-re"),
        ["a²"],
        ["b²"],
    ),
    "Enum": (Colour, ["red", 1.0], ["2020-01-01"]),
    "Flag": (Access, [0, 3], [4]),
    "Literal": (Literal["a", 1, None, True], ["a", 1, None], ["b"]),
    "Hashable": (Hashable, [1, "a"], [[1]]),
    "int keys": (dict[int, bool], [{"-12": True, "0": False}], [{"a": True}, {"1.5": True}]),
    "int keys bounded": (
        of(dict[of(int, gt=5, le=300, multiple_of=3), bool], min_length=2),
        [{"6": True, "300": True}],
        [{"3": True, "6": True}, {"7": True, "6": True}],
    ),
    "float keys": (
        dict[of(float, gt=0, lt=1), bool],
        [{"0.5": True, "1e-07": True}],
        [{"1.0": True}],
    ),
    "bool keys": (dict[bool, bool], [{"true": True, "false": True}], [{"maybe": True}]),
    "UUID keys": (of(dict[p.UUID4, bool], min_length=2), [], [{ID.format(4): True}]),
    "date keys": (dict[Day, Day], [{"2020-01-01": "2020-01-02"}], [{"today": "2020-01-02"}]),
    "Decimal keys": (dict[of(Decimal, gt=0), bool], [{"1.50": True}], [{"0": True}]),
    "enum keys": (dict[Level, Level], [{"5": 1}], [{"2": 1}]),
    "Literal keys": (dict[Literal["a", "b", 1], bool], [{"b": True}], [{"1": True}, {"c": True}]),
    "str keys": (dict[of(str, pattern="^a", max_length=2), bool], [{"ab": True}], [{"b": True}]),
    "union keys": (dict[date | int | None, bool], [{"1": True, "2020-01-01": True}], [{"a": True}]),
    "Counter": (collections.Counter[int], [{"1": 2}], [{"a": 2}, {"1": "b"}]),
    "OrderedDict": (collections.OrderedDict[int, bool], [{"1": True}], [{"a": True}]),
    "defaultdict": (of(collections.defaultdict[int, int], max_length=1), [{"1": 1}], [{"a": 1}]),
    "set": (set[Any], [[1]], [[[1]], [{}]]),
    "set counted": (
        p.conset(p.constr(to_lower=True, strip_whitespace=True, max_length=2), min_length=2),
        [["a", "b"]],
        [["a", "A"], ["a", "a "]],
    ),
    "set of tuples": (frozenset[tuple[int, int]], [[[1, 2], [1, 3]]], [[[1]]]),
    "set of models": (set[Point], [[{"x": 1}, {"x": 1, "y": True}]], [[{}]]),
    "tuple": (of(tuple[int, int], min_length=1, max_length=5), [[1, 2]], [[1], [1, 2, 3]]),
    "NamedTuple": (Pair, [["2020-01-01"]], [[], ["2020-01-01", "a"]]),
    "deque": (of(collections.deque[time], max_length=1), [["00:00:00"]], [["00:00:00"] * 2]),
    "Sequence": (of(Sequence[bool], min_length=1), [[True]], [[]]),
    "Iterable": (Iterable[p.NegativeInt], [], [1]),
    "bound on a union": (of(int | float, gt=0, le=9), [1, 0.5], [0, -0.5, 10]),
    "bound on a validator": (Annotated[int, SAME, Field(gt=3, multiple_of=2)], [4], [2, 5]),
    "bound on an alias": (tuple[of(Day, gt=date(2020, 1, 1)), Day], [], [["2019-01-01"] * 2]),
    "bound on an enum": (of(Level, gt=1), [5], [1]),
    "length of a union": (of(str | list[bool], max_length=1), ["a", [True]], ["ab", [True, True]]),
    "aliases": (
        Aliased,
        [{"Plain": 1, "names": [True, "2020-01-01"], "home": {"codes": [None, 2]}}],
        [{"plain": 1, "first": True, "last": "2020-01-01"}],
    ),
    "open": (Open, [{"a": 1, "other": []}], [{"b": "x"}, {"size": "x"}, {"c": ["x"]}]),
    "typed extras": (
        Extras,
        [{"name": True, "a": "2020-01-01"}],
        [{"name": True, "ab": "2020-01-01"}],
    ),
    "config": (Tidy, [{"word": "ab"}], [{"word": "a "}, {"word": "ab", "point": {"a": True}}]),
    "mode override": (Dumping, [{"in": True}], [{"out": True}]),
    "dataclass": (Derived, [{"Given": "00:00:00"}], [{"Given": "00:00:00", "made": 1}]),
    "TypedDict": (Event, [{"At": "2020-01-01T00:00:00", "took": "PT1.5S"}], [{"at": 1}]),
    "tagged union": (Pet, [{"Kind": "dog", "born": "2999-01-01"}], [{"born": "1999-01-01"}]),
    "recursive": (Tree, [{"price": "1", "twigs": [{"price": 2}]}], [{"price": "0"}]),
}
