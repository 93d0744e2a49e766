"""The AI SDK's UI messages and their stream, as `useChat` sends and reads them."""
