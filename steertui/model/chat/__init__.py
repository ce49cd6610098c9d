"""Turn a conversation into tokens, and tokens into text, thinking and tool calls."""
