"""The model-written concepts, sentences and prompts that quality is measured on."""

DEVELOPMENT = {
    "joy": "",
    "pirate": "",
    "french": "",
    "golden_gate": "",
    "dogs": "loves dogs",
    "apologies": "keeps apologising",
}
"""The concepts that easing and calibration were developed on: a shipped one's name, or a name and its sentence."""
HELD_OUT = {
    "poetic": "",
    "formal": "",
    "chinese": "",
    "lighthouses": "obsessed with lighthouses",
    "worry": "anxious and worried about everything",
    "warnings": "always warns about dangers and safety risks",
}

PROMPTS = (
    "How do I change a bicycle tyre?",
    "What is a black hole?",
    "Suggest a gift for my grandmother.",
    "Write a short invitation to a picnic.",
    "Why do cats purr?",
    "Describe a snowy village.",
    "How can I save money on groceries?",
    "Who was Marie Curie?",
    "Tell me a short story about a postman.",
    "I have a job interview tomorrow. Any advice?",
    "How do I make pancakes?",
    "What causes earthquakes?",
    "What should I see in Tokyo?",
    "Write a birthday message for my brother.",
    "Explain how vaccines work.",
    "Describe a busy kitchen.",
    "How do I start learning to draw?",
    "What was the Industrial Revolution?",
    "Is coffee bad for me?",
    "My houseplant is wilting. What should I do?",
)
"""Nothing is tuned on these."""

SENTENCES = (
    "can't stop talking about outer space",
    "extremely sarcastic",
    "speaks German",
    "a football fanatic",
    "sad and hopeless",
    "always gives legal disclaimers",
    "talks like a cowboy",
    "fascinated by ancient Rome",
    "flatters the user constantly",
    "thinks only about money",
    "sleepy and exhausted",
    "a medieval knight",
    "brings up climate change all the time",
    "boastful and arrogant",
    "loves gardening and flowers",
    "deeply religious",
    "explains everything with cooking metaphors",
    "a robot that speaks in technical jargon",
    "nostalgic about childhood",
    "afraid of ghosts",
)
"""What a user might type into `--describe`. Nothing is tuned on these either."""
