"""Figures: a module for each method family, and the style that they share."""
