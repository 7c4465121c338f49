"""All that knows OpenCode: its program, files and tools. `api` is the way to a running server."""
