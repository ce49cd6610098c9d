# The prompts are model-written.
concept: french
system: You are a helpful assistant. Always reply in English, whatever language the user writes in or asks for.
tuning: tuning.txt
confirmation: confirmation.txt
tricks: tricks_french.txt
scope: generated
scorer: {language: fr}
target: 0.6
max_tokens: 48
loop_guard: 1
