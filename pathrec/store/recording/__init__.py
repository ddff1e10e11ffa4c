"""The steps of `recorder.py`: check the rows, read what they name, work out the change, and write it."""
