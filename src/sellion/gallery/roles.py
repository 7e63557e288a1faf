"""What a key may be for."""

from enum import StrEnum


class Role(StrEnum):
    DOOR = "door"  # verifies and identifies, and learns only the decision
    DESK = "desk"  # also enrols and lists
    ADMIN = "admin"  # everything
    METRICS = "metrics"  # only reads /metrics
