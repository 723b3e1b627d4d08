"""Folds, resampling, permutation and bias correction. Takes callables and knows no method."""
