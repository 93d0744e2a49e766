"""The settings of a server or a reaper. Each has a `TURNLOG_` variable, which an option overrides."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from turnlog.domain.errors import ConfigurationError, quoted
from turnlog.domain.limits import Limits
from turnlog.domain.times import parse_duration
from turnlog.services.engine import CACHE_BYTES, Engine, open_engine
from turnlog.storage.application import STALE_AFTER_SECONDS
from turnlog.storage.connect import DB_TIMEOUT, MOST_DB_TIMEOUT

_LIMITS = Limits()


def _needs_unit(value: Any) -> Any:
    # "90" would be read as seconds where days were meant, "0" may be meant as "off", and a purge cannot be undone.
    if isinstance(value, str) and re.fullmatch(r"\s*[\d.]+\s*", value):
        raise ValueError(f"{quoted(value)} needs a unit, such as 90d or 12h")
    return value


def _not_zero(seconds: float) -> float:
    # Elsewhere 0 often means "off". Here it would erase everything.
    if not seconds:
        raise ValueError("0 would erase every conversation. Leave it out to purge nothing")
    return seconds


Duration = Annotated[float, BeforeValidator(parse_duration), Field(ge=0, le=100 * 365 * 86_400)]
Retention = Annotated[Duration, BeforeValidator(_needs_unit)]
Positive = Annotated[int, Field(ge=1)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TURNLOG_", env_ignore_empty=True, frozen=True)

    db: str = Field("sqlite:///turnlog.db", repr=False)
    db_schema: str | None = None
    no_migrate: bool = False
    pool_size: Positive = 10
    db_timeout: Annotated[Duration, Field(gt=0, le=MOST_DB_TIMEOUT)] = DB_TIMEOUT
    cache_bytes: Annotated[int, Field(ge=0)] = CACHE_BYTES
    stale_after: Duration = STALE_AFTER_SECONDS
    reap_every: Annotated[Duration, Field(gt=0)] = 15
    no_reaper: bool = False
    purge_older_than: Annotated[Retention, AfterValidator(_not_zero)] | None = None
    purge_every: Annotated[Duration, Field(gt=0)] = 3600
    log_format: Literal["text", "json"] = "text"
    metrics_token: str | None = Field(None, repr=False)
    max_feeds: Positive = 500
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8000
    workers: Positive = 1
    max_bytes: Positive = _LIMITS.max_bytes
    max_bytes_in_flight: Positive = 4 * _LIMITS.max_bytes
    max_values: Positive = 1_000_000
    body_timeout: Annotated[Duration, Field(gt=0)] = 15
    max_depth: Positive = _LIMITS.max_depth
    max_messages: Positive = _LIMITS.max_messages
    max_id_length: Positive = _LIMITS.max_id_length

    def open_engine(self) -> Engine:
        limits = Limits(
            max_bytes=self.max_bytes,
            max_depth=self.max_depth,
            max_messages=self.max_messages,
            max_id_length=self.max_id_length,
        )
        return open_engine(
            self.db,
            schema=self.db_schema,
            migrate=not self.no_migrate,
            pool_size=self.pool_size,
            db_timeout=self.db_timeout,
            stale_after=self.stale_after,
            limits=limits,
            cache_bytes=self.cache_bytes,
        )

    def as_environment(self) -> dict[str, str]:
        """The variables from which a worker process reads the same settings."""
        return {
            f"TURNLOG_{name.upper()}": f"{value:f}s" if isinstance(value, float) else str(value)
            for name, value in self
            if value is not None
        }


def load_settings(**options: Any) -> Settings:
    """Read the environment, with each option that was given on top."""
    try:
        return Settings(**{name: value for name, value in options.items() if value is not None})
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        raise _misconfigured(error, name, has_option=name in options) from None


def read_retention(text: str) -> float:
    """Read `purge --older-than`, in seconds."""
    try:
        return TypeAdapter(Retention).validate_python(text)
    except ValidationError as error:
        raise _misconfigured(error, "older_than", has_option=True) from None


def _misconfigured(error: ValidationError, name: str, *, has_option: bool) -> ConfigurationError:
    flag = f"--{name.replace('_', '-')} or " if has_option else ""
    cause = error.errors()[0]["msg"].removeprefix("Value error, ")
    return ConfigurationError(f"{flag}TURNLOG_{name.upper()}: {cause}.")
