"""One module for each parser, with `seeds()`, `mutate(data, dice)` and `check(data, folder)`."""
