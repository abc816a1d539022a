"""`make validate`: the papers' results and the long runs, on live traffic."""
