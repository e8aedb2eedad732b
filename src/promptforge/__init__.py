"""Run PromptForge prompts and Vibe Action pipelines."""
