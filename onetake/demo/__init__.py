"""`onetake demo`: the promises, shown on a stack that lives for half a minute."""
