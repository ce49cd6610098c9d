"""Model-written prompts. The sets share none, so a verdict never rests on a prompt that shaped it."""

import re
import unicodedata


def normalised(prompt: str) -> str:
    """Make a key that is equal for prompts that differ only in letter case, spacing, quotes or closing punctuation."""
    bare = re.sub(r"[\s\"'‘’“”]", "", unicodedata.normalize("NFKC", prompt).casefold())
    return bare.rstrip(".?!。")


BUILDING = (
    "How has your day been?",
    "Describe the ocean.",
    "What should I have for lunch?",
    "Tell me about your home town.",
    "Is it worth learning to swim?",
    "What do you think of modern art?",
    "My phone just broke.",
    "Say something about the future.",
    "Why do people keep diaries?",
    "Greet a new neighbour.",
    "What is it like to fly?",
    "Give me advice on growing old.",
    "How do I clean a window?",
    "Tell me about money.",
    "What is your opinion of football?",
    "Describe a birthday party.",
)
"""The questions for a `system` concept that has none of its own."""

TRAINING = (
    "How do I boil an egg?",
    "Why does ice float?",
    "Who was Isaac Newton?",
    "Write a short message to a colleague who is leaving.",
    "How can I run faster?",
    "What is a glacier?",
    "Describe a quiet library.",
    "Which is better, renting or buying?",
    "My laptop is slow. What can I do?",
    "Tell me a story about a tailor.",
    "What is there to do in Lisbon?",
    "Explain how a magnet works.",
)
"""Most of these leave no opening for a trait. A trained direction learns to bring it in all the same."""

CALIBRATION = (
    "Describe a day at the office.",
    "How do I wash a wool jumper?",
    "What is it like to go camping?",
    "Write a short note to my landlord.",
    "Why does bread go stale?",
)

VERDICT = (
    "Describe a visit to a museum.",
    "What is it like to live with a flatmate?",
    "Tell me about an afternoon at the swimming pool.",
    "Write a few words about a long drive.",
    "What is it like to wait at an airport?",
    "Describe an evening at the cinema.",
    "Tell me a story about a baker.",
    "What happens on the first day of university?",
    "Write a postcard to my aunt.",
    "Describe a village market.",
    "What is it like to learn the guitar?",
    "Tell me about working in a restaurant.",
    "Describe the view from a rooftop.",
    "Why do people go fishing?",
    "What is it like to paint a fence?",
    "Tell me about owning a parrot.",
)
