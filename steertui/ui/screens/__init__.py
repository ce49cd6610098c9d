"""The full screens: the live chat, a replay, and the list of sessions."""
