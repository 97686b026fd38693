"""The dress rehearsal: a first run with random weights of the real sizes, from download to video."""
