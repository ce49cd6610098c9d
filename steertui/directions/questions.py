"""Model-written prompts. The three sets share none, so a verdict never rests on a prompt that shaped it."""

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
"""The questions of a `system` concept that brings none."""

CALIBRATION = (
    "Describe a day at the office.",
    "Tell me about living in a small town.",
    "What is it like to go camping?",
    "Write a short note to my landlord.",
    "Why do people collect stamps?",
)

VERDICT = (
    "Describe a trip to the supermarket.",
    "What is it like to start a new job?",
    "Tell me about bicycles.",
    "Write a few words about my street.",
    "How can I pass the time on a bus?",
    "What do you make of board games?",
    "Describe a visit to the dentist.",
    "Tell me a story about a farmer.",
    "I am moving house next week.",
    "What happens at a school reunion?",
    "Write a message to my cousin.",
    "How was your weekend?",
    "Describe an old wooden chair.",
    "Why do people climb mountains?",
    "What is it like to work at night?",
    "Tell me about learning to drive.",
)
