"""What one turn may spend."""

from __future__ import annotations

from dataclasses import astuple, dataclass
from operator import attrgetter
from typing import Literal

from turnlog.domain.errors import ConfigurationError
from turnlog.domain.results import Usage

BudgetName = Literal["max_rounds", "tool_calls", "tokens"]
_counts = attrgetter(*Usage.__slots__)


@dataclass(frozen=True, slots=True, kw_only=True)
class Budget:
    """None is unlimited. Each limit trips when it is exceeded, not when it is met."""

    rounds: int | None = 10
    tool_calls: int | None = None
    tokens: int | None = None  # input and output, over all requests

    def __post_init__(self) -> None:
        if any(limit is not None and (type(limit) is not int or limit < 0) for limit in astuple(self)):
            raise ConfigurationError("Each budget is a whole number from 0 up, or None for no limit.")

    def exceeded(self, rounds: int, tool_calls: int, usage: Usage) -> BudgetName | None:
        """Name the budget that these counts exceed. Tokens that no provider reported cannot count."""
        if self.rounds is not None and rounds > self.rounds:
            return "max_rounds"
        if self.tool_calls is not None and tool_calls > self.tool_calls:
            return "tool_calls"
        if self.tokens is not None and (usage.input_tokens or 0) + (usage.output_tokens or 0) > self.tokens:
            return "tokens"
        return None


def add_usage(a: Usage, b: Usage) -> Usage:
    """Sum what is known. A count stays None until some request reports it."""
    return Usage(*[x if y is None else (x or 0) + y for x, y in zip(_counts(a), _counts(b), strict=True)])
