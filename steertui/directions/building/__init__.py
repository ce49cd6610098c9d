"""Build a concept's direction on a model, and train the pushes that go with it."""
