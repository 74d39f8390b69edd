"""Print the Loops IR in a language of the C family."""
