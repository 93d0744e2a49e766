"""What Anthropic, Gemini and Bedrock share: a message is a list of blocks, and outputs are blocks of the user's."""
