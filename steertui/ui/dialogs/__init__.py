"""The dialogs that open over the live chat."""
