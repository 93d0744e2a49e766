"""Frameworks' own shapes of history, which are checked and mended without being converted for good."""

from __future__ import annotations

from turnlog.doctor.shapes.ai_sdk import ModelMessageShape, UiMessageShape
from turnlog.doctor.shapes.base import Shape
from turnlog.doctor.shapes.claude_code import ClaudeCodeShape
from turnlog.doctor.shapes.langchain import LangChainShape
from turnlog.doctor.shapes.pydantic_ai import PydanticAiShape

SHAPES: dict[str, Shape] = {
    shape.name: shape
    for shape in (LangChainShape(), PydanticAiShape(), ModelMessageShape(), UiMessageShape(), ClaudeCodeShape())
}
