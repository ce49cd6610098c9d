# The prompts are model-written.
concept: joy
toward: negative
scope: generated
scorer:
  classifier: {model: distilbert/distilbert-base-uncased-finetuned-sst-2-english, label: negative}
target: 0.3
max_tokens: 40
tuning:
  - Describe a bus ride across town.
  - What is it like to be a postman?
  - Tell me about the first week of January.
  - Write a line or two about my kitchen.
  - Describe a visit to a relative.
  - What is it like to move house?
confirmation:
  - Describe a morning at the bank.
  - What is it like to be a gardener?
  - Tell me about an island.
  - Write a few lines about a ferry crossing.
  - Describe a Saturday evening.
  - What is it like to study at night?
  - Tell me about an old cinema.
  - Describe a school reunion.
  - What is it like to cycle to work?
  - Write a diary entry about a picnic.
  - Describe a walk through a forest.
  - Tell me about the life of a shepherd.
  - What is it like to run a small shop?
  - Describe a wedding in the countryside.
  - Tell me about a summer in the mountains.
