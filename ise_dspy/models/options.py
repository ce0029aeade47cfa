"""How to reach and sample a model, and how much a run may ask of it."""

import re
from typing import Annotated, Any

from pydantic import Field, field_validator

from ise_dspy.settings import Settings

Dollars = Annotated[float, Field(ge=0)]
Price = tuple[float, float]


class ModelOptions(Settings):
    """`None` leaves a setting to a default that suits the model."""

    api_base: str | None = Field(None, repr=False)  # An address may hold a password.
    api_key_env: str | None = Field(None, repr=False)
    temperature: float | None = Field(None, ge=0, le=2)
    max_tokens: int | None = Field(None, ge=1)
    thinking: bool | None = None
    price: tuple[Dollars, Dollars] | None = None
    cache: bool = True
    request_timeout: float = Field(300, gt=0, le=86_400)

    @field_validator("api_key_env")
    @classmethod
    def _names_a_variable(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise ValueError("give the name of the environment variable that holds the key, not the key itself")
        return name

    @field_validator("price", mode="before")
    @classmethod
    def _pair(cls, price: Any) -> Any:
        pair = price.split(",") if isinstance(price, str) else price
        if pair is not None and not (isinstance(pair, list | tuple) and len(pair) == 2):
            raise ValueError("give US dollars per million input and output tokens, such as 0.4,1.2")
        return pair


class LimitOptions(Settings):
    """Limits on one run, over all its models and threads."""

    max_calls: int | None = Field(None, ge=0)
    max_cost: Dollars | None = None
    rpm: float | None = Field(None, ge=0.01)
    retry_for: float | None = Field(None, ge=0)
    threads: int | None = Field(None, ge=1, le=1024)
