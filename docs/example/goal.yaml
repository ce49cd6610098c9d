# The prompts here, and the pairs in spooky.csv, are model-written.
concept: spooky
target: 0.2
max_tokens: 32
tuning:
  - Describe a bus stop.
  - Tell me about a farm.
  - What is it like to walk home from work?
  - Write a line about my street.
  - Describe a visit to the dentist.
  - Tell me about a sailing boat.
confirmation:
  - Describe a supermarket.
  - Tell me about a swimming lesson.
  - What is it like to ride a night train?
  - Write a line about my bicycle.
  - Describe a city park.
  - Tell me about a music teacher.
  - What is it like to visit a zoo?
  - Describe a mountain village.
  - Tell me about a bookshop.
  - What is it like to start a new job?
  - Describe a beach in spring.
  - Write a line about a post office.
