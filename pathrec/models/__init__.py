"""The recommenders, behind one small interface."""
