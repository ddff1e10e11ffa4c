"""All that is public; `pathrec` re-exports it."""
