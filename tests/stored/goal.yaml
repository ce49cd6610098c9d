concept: mood
tuning: [Say a word., Name a town., Write a note.]
confirmation: ["Is it day?", "Is it night?", Go camping., "Like the rain?", Be a friend.]
scorer: {pattern: '[a-h]'}
layers: [1, 2]
strengths: [2, 4]
max_tokens: 3
repetition_penalty: 1.15
target: 0.1
