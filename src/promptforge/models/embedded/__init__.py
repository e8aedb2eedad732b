"""llama.cpp for `local` models, started and stopped with the program."""
