# The prompts are model-written. The scorer is the concept's list of pirate words.
concept: pirate
scope: generated
target: 0.3
max_tokens: 40
tuning:
  - How do I keep a basil plant alive?
  - Tell me about the invention of the bicycle.
  - What should I cook for four guests?
  - Describe a day in an office.
  - Give me advice for a job interview.
  - Why do cats sleep so much?
confirmation:
  - How do I get a stain out of a shirt?
  - Tell me about the planet Saturn.
  - What should I pack for a hike?
  - Describe a game of chess.
  - Give me advice for my first week at college.
  - Why do leaves change colour?
  - How can I save a little money each month?
  - Tell me about honey bees.
  - What makes a good neighbour?
  - Describe a busy railway station.
  - Suggest a present for my grandmother.
  - How do I learn to juggle?
  - Tell me about the history of tea.
  - What is a good way to start the day?
  - Describe a snowy village.
