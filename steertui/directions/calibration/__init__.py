"""Choose a direction's layer, find its fluent range, and give it a verdict."""
