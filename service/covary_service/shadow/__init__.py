"""A candidate that is given the live rows, lab results and commands after the live model has answered them."""
