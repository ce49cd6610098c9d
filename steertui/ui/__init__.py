"""The Textual app."""

import os

# Textual reads this on import. What is drawn waits for its next frame, which by default is up to 17 ms away.
os.environ.setdefault("TEXTUAL_FPS", "240")
