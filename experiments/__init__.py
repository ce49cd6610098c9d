"""Goals, prompts and results. README.md in this folder lists them."""
