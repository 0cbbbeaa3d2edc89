"""Read an invoice from each e-mail that has one, with a confidence and a span for each value."""

import datetime

from pydantic import BaseModel

import guided

llm = guided.load("HuggingFaceTB/SmolLM2-360M-Instruct")


class Invoice(BaseModel):
    number: str
    vendor: str
    total: float
    date: datetime.date | None = None


emails = [
    "Here is invoice 7731 from Blue Fern Studio, dated 13/04/2025, for $12,500.",
    "Are you free for lunch on Thursday at 12:30?",
]
for found in llm.extract(emails, Invoice | None):
    print(repr(found.value))
    for pointer, field in found.fields.items():
        if field.span:
            print(f"  {pointer} {field.confidence:.2f} {found.text[slice(*field.span)]}")
