"""A durable tool loop for backends without an agent framework. docs/guides/runner.md is its manual."""

from turnlog.domain.results import Usage
from turnlog.runner.budgets import Budget
from turnlog.runner.config import Hooks, Recovery
from turnlog.runner.mcp import mcp_tools
from turnlog.runner.providers.anthropic import Anthropic
from turnlog.runner.providers.base import Provider, ProviderError, Reply, Request
from turnlog.runner.providers.fallback import Fallback
from turnlog.runner.providers.openai_chat import OpenAIChat
from turnlog.runner.providers.openai_responses import OpenAIResponses
from turnlog.runner.providers.scripted import ScriptedProvider
from turnlog.runner.recovery_rules import RecoveryDecision
from turnlog.runner.results import RunError, RunResult, ToolActivity
from turnlog.runner.retries import Retry
from turnlog.runner.runner import Runner, stream_models
from turnlog.runner.sinks import LoggingSink, Sink
from turnlog.runner.sse import ModelSSESink, SSESink
from turnlog.runner.tools import Effect, Tool, ToolContext, ToolError, client_tool, tool

__all__ = [
    "Anthropic",
    "Budget",
    "Effect",
    "Fallback",
    "Hooks",
    "LoggingSink",
    "ModelSSESink",
    "OpenAIChat",
    "OpenAIResponses",
    "Provider",
    "ProviderError",
    "Recovery",
    "RecoveryDecision",
    "Reply",
    "Request",
    "Retry",
    "RunError",
    "RunResult",
    "Runner",
    "SSESink",
    "ScriptedProvider",
    "Sink",
    "Tool",
    "ToolActivity",
    "ToolContext",
    "ToolError",
    "Usage",
    "client_tool",
    "mcp_tools",
    "stream_models",
    "tool",
]
