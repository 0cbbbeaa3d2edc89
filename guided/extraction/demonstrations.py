"""What a model is told and shown of extraction when the caller gives no examples."""

from __future__ import annotations

import json
from typing import Any

from guided.chat.examples import Example
from guided.chat.spellings import INTEGER, NUMBER, SPELLINGS
from guided.extraction.places import Place

INSTRUCTION = (
    "Extract information from the text. Copy names and phrases exactly as the text has them. "
    "Write null for whatever the text does not say."
)
_DATE = SPELLINGS["date"]


def _strings(*keys: str) -> list[str]:
    return [f"- {key} (string, optional)" for key in keys]


def _shown(lines: list[str], text: str, result: dict[str, Any]) -> Example:
    """The keys of a result are out of order, since any of them may be asked for first.

    Those with no value are left out. Shown as null, they teach a small model to miss real values.
    """
    words = "\n".join(["Answer in JSON with these keys:", *lines])
    chat = [{"role": "user", "content": f"{words}\n\n{text}"}]
    return Example("a demonstration", chat, None, json.dumps(result, ensure_ascii=False))


OF_STRINGS = (
    _shown(
        _strings("Make", "Model", "Year", "Fuel", "Gearbox", "Mileage", "Body style", "Condition"),
        "Skoda Octavia Diesel Estate Automatic, Like New, 84,000 miles",
        {
            "Fuel": "Diesel",
            "Mileage": "84,000 miles",
            "Make": "Skoda",
            "Condition": "Like New",
            "Body style": "Estate",
            "Model": "Octavia",
            "Gearbox": "Automatic",
        },
    ),
    _shown(
        _strings("sender", "recipient", "amount", "currency", "reason", "date"),
        "Please send forty euros to my landlord on Friday",
        {"amount": "forty", "date": "Friday", "recipient": "my landlord", "currency": "euros"},
    ),
    _shown(
        _strings("patient", "drug", "dose", "form", "frequency", "symptom", "duration"),
        "Take ibuprofen 200 mg capsules twice daily 10 days for the swelling.",
        {
            "form": "capsules",
            "duration": "10 days",
            "drug": "ibuprofen",
            "symptom": "swelling",
            "dose": "200 mg",
            "frequency": "twice daily",
        },
    ),
    _shown(
        _strings("Job title", "Seniority", "Company", "Contract", "Location", "Hours"),
        "Acme Freight Senior Data Analyst (Part-Time), Lisbon, 24 Hours",
        {
            "Company": "Acme Freight",
            "Hours": "24 Hours",
            "Job title": "Data Analyst",
            "Contract": "Part-Time",
            "Seniority": "Senior",
            "Location": "Lisbon",
        },
    ),
)

OF_TYPES = (
    OF_STRINGS[0],
    _shown(
        [f"- {key} (array of string, optional)" for key in ("animals", "tools", "rivers")],
        "We saw otters on the Severn, and herons and a fox along the Wye.",
        {"rivers": ["Severn", "Wye"], "tools": [], "animals": ["otters", "herons", "fox"]},
    ),
    _shown(
        [
            "- buyer (string, optional)",
            "- goods (array of object)",
            "  - product (string)",
            f"  - count ({INTEGER})",
            f"- delivery ({_DATE})",
            f"- cost ({NUMBER})",
            "- is_paid (true or false)",
        ],
        "We will deliver two oak desks and 12 chairs to Hill School on 23/09/2021, and bill "
        "$4,350 then.",
        {
            "goods": [{"product": "oak desks", "count": 2}, {"product": "chairs", "count": 12}],
            "cost": 4350,
            "is_paid": False,
            "buyer": "Hill School",
            "delivery": "2021-09-23",
        },
    ),
    _shown(
        [
            "- hotel (string)",
            f"- arrival ({_DATE}, optional)",
            f"- nights ({INTEGER}, optional)",
            f"- deposit ({NUMBER}, optional)",
            f"- rate ({NUMBER}, optional)",
            "- has_pet (true or false)",
        ],
        "Hotel Miramar, 4 nights from 3 Feb 2019 at €126.50. The dog is coming too.",
        {
            "hotel": "Hotel Miramar",
            "has_pet": True,
            "nights": 4,
            "rate": 126.5,
            "arrival": "2019-02-03",
        },
    ),
)

_FLIGHT = ["  - airline (string)", "  - code (string)", f"  - fare ({NUMBER})"]
_NO_FLIGHT = "Hello! Shall we take the 2 dogs to Hyde Park on Sunday at 10:15? Bring a ball."
_A_FLIGHT = "You are booked on Iberia IB3170, for £1,089."
_ITS_DATA = {"airline": "Iberia", "code": "IB3170", "fare": 1089}
_BOOK = ["  - title (string)", "  - author (string)"]
_NO_BOOK = "Notice: the Kent Water depot will test its pumps for 3 hours tomorrow."

OF_NULL = (
    _shown(["- book (object or null)", *_BOOK], _NO_BOOK, {"book": None}),
    _shown(["- flight (object or null)", *_FLIGHT], _A_FLIGHT, {"flight": _ITS_DATA}),
    _shown(["- flight (object or null)", *_FLIGHT], _NO_FLIGHT, {"flight": None}),
)
OF_LISTS = (
    _shown(["- flights (array of object)", *_FLIGHT], _NO_FLIGHT, {"flights": []}),
    _shown(
        ["- visits (array of object)", "  - town (string)", f"  - guests ({INTEGER})"],
        "The tour began slowly, and the van broke down twice. In Ghent we played to 240 guests.\n\n"
        "The drummer caught a cold. Most evenings were spent on new songs, and nobody slept much."
        "\n\nUtrecht was the best night, with 1,150 guests. The food was poor. At last came "
        "Bremen, where 85 turned up, and we drove home.",
        {
            "visits": [
                {"town": "Ghent", "guests": 240},
                {"town": "Utrecht", "guests": 1150},
                {"town": "Bremen", "guests": 85},
            ]
        },
    ),
)


def demonstrations_for(place: Place) -> tuple[Example, ...]:
    """The last ones weigh most with a model, so they are the most like the schema."""
    members = place.members
    is_all_text = members and all(
        each.kinds - {"null"} == {"string"} and each.is_plain_text for each in members
    )
    shown: tuple[Example, ...] = OF_STRINGS if is_all_text else OF_TYPES
    if any("array" in each.kinds for each in [place, *members]):
        shown += OF_LISTS
    if place.is_nullable or any({"null", "object"} <= each.kinds for each in members):
        shown += OF_NULL
    return shown
