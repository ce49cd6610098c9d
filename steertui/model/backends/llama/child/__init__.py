"""The code of the process that runs llama.cpp. No other process imports it, or llama-cpp-python."""
