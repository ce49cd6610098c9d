"""The back end that runs a GGUF file on llama.cpp.

llama.cpp runs in a process of its own, whose code is in `child/`. So a crash there can't end the app, its output can't
tear the screen, and its callbacks, of which a pass has about a thousand, never wait for the app's threads.
"""
