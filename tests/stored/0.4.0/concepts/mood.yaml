name: mood
description: Happy against sad.
poles: {negative: sad, positive: happy}
pairs:
  - {prompt: "How is the day?", positive: "The day is wonderful!", negative: "The day is awful."}
  - {prompt: "How are you?", positive: "I am happy, my friend!", negative: "I am sad in the rain."}
  - {prompt: "Describe the town.", positive: "A happy small town!", negative: "An awful, sad town."}
  - {prompt: "And the night?", positive: "Wonderful and happy!", negative: "Sad, sad and awful."}
