"""Offers prompts and pipelines as the tools of an MCP server."""
