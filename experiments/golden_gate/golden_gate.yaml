# The prompts are model-written.
concept: golden_gate
tuning: tuning.txt
confirmation: confirmation.txt
scope: generated
scorer: {pattern: 'golden\s+gate'}
target: 0.6  # 9 of 15, the lowest of the published counts
max_tokens: 48
loop_guard: 1
