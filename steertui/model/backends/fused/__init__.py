"""The fast back end: Llama, Mistral, Qwen and Gemma as a few CPU kernels that read each weight once for all rows.

A token's arithmetic depends on its own row's tokens and on nothing else: not on the other rows, the number of
threads, or how the row was cut into passes. docs/speed.md says what rests on that.
"""
