"""Importing a history that was held elsewhere, as in OpenAI's Chat Completions or Responses."""
