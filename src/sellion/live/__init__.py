"""The loop at a door: who has arrived, what to tell them, and when enough has been seen."""
