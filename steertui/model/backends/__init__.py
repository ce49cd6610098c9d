"""The ways of running a model. `interface.py` says what each of them must do."""
