"""The roles of a chat's messages, by the names that other programs give them."""

ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
