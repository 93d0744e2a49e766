"""Frameworks' own messages as OpenAI Chat messages. The doctor and the integrations share these conversions."""
