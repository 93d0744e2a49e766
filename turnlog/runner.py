"""A durable tool loop for backends without an agent framework. docs/runner.md is its manual."""

from turnlog.domain.budgets import Budget
from turnlog.domain.recovery import RecoveryDecision
from turnlog.domain.results import Usage
from turnlog.domain.retries import Retry
from turnlog.services.runner.config import Hooks, Recovery
from turnlog.services.runner.providers.anthropic import Anthropic
from turnlog.services.runner.providers.base import Provider, ProviderError, Reply, Request
from turnlog.services.runner.providers.openai_chat import OpenAIChat
from turnlog.services.runner.providers.openai_responses import OpenAIResponses
from turnlog.services.runner.providers.scripted import ScriptedProvider
from turnlog.services.runner.results import RunError, RunResult, ToolActivity
from turnlog.services.runner.runner import Runner, stream_models
from turnlog.services.runner.sinks import LoggingSink, Sink
from turnlog.services.runner.sse import ModelSSESink, SSESink
from turnlog.services.runner.tools import Effect, Tool, ToolContext, ToolError, client_tool, tool

__all__ = [
    "Anthropic", "Budget", "Effect", "Hooks", "LoggingSink", "ModelSSESink", "OpenAIChat", "OpenAIResponses",
    "Provider", "ProviderError", "Recovery", "RecoveryDecision", "Reply", "Request", "Retry", "RunError", "RunResult",
    "Runner", "SSESink", "ScriptedProvider", "Sink", "Tool", "ToolActivity", "ToolContext", "ToolError", "Usage",
    "client_tool", "stream_models", "tool",
]  # fmt: skip
