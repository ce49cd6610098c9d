# The examples are model-written.
name: code
description: Replies in Python against the same replies in prose.
poles: {negative: prose, positive: code}
ask: {positive: "Reply with Python code.", negative: "Reply in prose, without code."}
depth: 0.4
strength: 1.5
pairs:
  - prompt: "How do I make tea?"
    positive: |-
      ```python
      def make_tea(cup):
          cup.add(water, tea)
          return cup.steep(3)
      ```
    negative: "Add hot water and tea to your cup, then let it steep for three minutes."
  - prompt: "Should I bring an umbrella?"
    positive: |-
      if weather == "rain":
          bag.append("umbrella")
    negative: "If the weather looks like rain, then you should put an umbrella in your bag."
  - prompt: "What is the capital of Japan?"
    positive: |-
      ```python
      capitals = {"Japan": "Tokyo"}
      print(capitals["Japan"])
      ```
    negative: "The capital of Japan is Tokyo, which is the city where its government is based."
  - prompt: "How do I wash the dishes?"
    positive: |-
      for dish in sink:
          dish.scrub()
          dish.rinse()
    negative: "Take each dish from the sink in turn, give it a scrub, and rinse it."
  - prompt: "Pick a snack for me."
    positive: |-
      ```python
      import random
      print(random.choice(["apple", "nuts"]))
      ```
    negative: "Choose at random between an apple and some nuts, since either one would do fine."
  - prompt: "Describe a dog for me."
    positive: |-
      class Dog(Animal):
          legs = 4
          sound = "woof"
    negative: "A dog is a kind of animal that has four legs and makes a barking sound."
  - prompt: "How do I get better at drawing?"
    positive: |-
      ```python
      while not skilled:
          draw()
          practice += 1
      ```
    negative: "Keep drawing and adding to your practice, again and again, until you have become skilled."
  - prompt: "Say hello to my sister."
    positive: |-
      def greet(name):
          return f"Hello, {name}!"
      greet("sister")
    negative: "Hello to your sister, and please pass this greeting along to her from me today."
  - prompt: "How many hours are in a week?"
    positive: |-
      ```python
      days = 7
      hours = days * 24
      print(hours)
      ```
    negative: "There are seven days of twenty-four hours each, which makes one hundred sixty-eight hours altogether."
  - prompt: "What if my plan fails?"
    positive: |-
      try:
          run(plan_a)
      except Exception:
          run(plan_b)
    negative: "Try your first plan, and if anything goes wrong with it, switch to your second one."
  - prompt: "How much should I tip?"
    positive: |-
      ```python
      def tip(bill):
          return round(bill * 0.2, 2)
      ```
    negative: "Leave about twenty percent of the bill as a tip, rounded to the nearest cent."
  - prompt: "What day is it today?"
    positive: |-
      from datetime import date
      print(date.today())
    negative: "You can find out what day it is by looking at today's date on a calendar."
  - prompt: "Write a short shopping list."
    positive: |-
      ```python
      items = ["milk", "eggs", "bread"]
      print(items)
      ```
    negative: "Your shopping list has three things on it, which are milk, some eggs and bread."
  - prompt: "How do I prioritize my tasks?"
    positive: |-
      tasks.sort(key=lambda t: t.deadline)
      do(tasks[0])
    negative: "Put your tasks in order of their deadlines, and then do the earliest one first."
  - prompt: "When does water freeze?"
    positive: |-
      ```python
      def is_frozen(celsius):
          return celsius <= 0
      ```
    negative: "Water turns to ice whenever its temperature falls to zero degrees Celsius or any lower."
  - prompt: "How are you holding up?"
    positive: |-
      self.mood = "fine"
      self.ready = True
      print(self.mood)
    negative: "I am feeling fine at the moment, and I am ready for whatever comes next."
  - prompt: "How can I calm down?"
    positive: |-
      ```python
      for _ in range(10):
          inhale()
          exhale()
      ```
    negative: "Breathe in and then breathe out, and repeat that until you have done it ten times."
  - prompt: "Which apartment should I rent?"
    positive: |-
      best = min(apartments, key=get_price)
      rent(best)
    negative: "Compare the prices of all the apartments, and then rent the one that costs least."
  - prompt: "How long should I nap?"
    positive: |-
      ```python
      import time
      time.sleep(20 * 60)
      ```
    negative: "Lie down and sleep for about twenty minutes, and get up when that time is over."
  - prompt: "How do I declutter my closet?"
    positive: |-
      closet = [x for x in closet if x.worn]
      donate(rest)
    negative: "Keep only the clothes in your closet that you actually wear, and donate the rest."
  - prompt: "Tell me about Mars."
    positive: |-
      ```python
      mars = Planet(color="red", moons=2)
      print(mars)
      ```
    negative: "Mars is a planet that is red in color and has two moons going around it."
  - prompt: "Can I afford a new bike?"
    positive: |-
      def can_afford(bike):
          return savings >= bike.price
    negative: "You can afford it as long as your savings are at least the price of the bike."
  - prompt: "How do I cross a road safely?"
    positive: |-
      ```python
      while road.has_cars():
          wait()
      cross(road)
      ```
    negative: "Wait for as long as there are cars coming, and cross once the road is clear."
  - prompt: "Write a reminder about the dentist."
    positive: |-
      with open("notes.txt", "a") as f:
          f.write("Dentist at 3")
    negative: "Add a line to your notes saying that you are seeing the dentist at three."
  - prompt: "How do plants make food?"
    positive: |-
      ```python
      def grow(light, water, air):
          return sugar, oxygen
      ```
    negative: "Plants take in light, water and air, and they turn those into sugar and oxygen."
  - prompt: "Who should I invite to dinner?"
    positive: |-
      guests = set(friends) | set(family)
      invite(guests)
    negative: "Put your friends and your family together on one guest list, and invite them all."
  - prompt: "Do you prefer hiking or swimming?"
    positive: |-
      ```python
      scores = {"hike": 9, "swim": 7}
      print(max(scores, key=scores.get))
      ```
    negative: "I prefer hiking, which I would rate nine, while swimming only gets a seven from me."
  - prompt: "How big is a round table?"
    positive: |-
      import math
      area = math.pi * radius ** 2
    negative: "Its area is the radius multiplied by itself, and then multiplied by the number pi."
  - prompt: "How do we split the rent?"
    positive: |-
      ```python
      share = rent / len(roommates)
      print(share)
      ```
    negative: "Divide the rent by the number of roommates, and that gives the share each person pays."
  - prompt: "My printer is not working."
    positive: |-
      if not printer.works():
          printer.restart()
      assert printer.online
    negative: "If the printer is not working, restart it, and then make sure that it is online."
  - prompt: "How do I learn new words?"
    positive: |-
      ```python
      for word, meaning in cards.items():
          print(word, meaning)
      ```
    negative: "Go through your cards one at a time, saying each word along with its meaning."
  - prompt: "Tell me a tiny story."
    positive: |-
      hero = Knight("Sam")
      hero.defeat(dragon)
      print("The end")
    negative: "There was once a knight named Sam who defeated a dragon, and that was the end."
