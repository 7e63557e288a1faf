"""What to tell the person in front of the camera."""

from enum import StrEnum


class Hint(StrEnum):
    """Each is equal to its code, which is stable. The `sentence` is for the person, and may be reworded."""

    sentence: str

    NOBODY = "nobody", "Nobody there."
    TOO_FAR = "too_far", "Come closer."
    TOO_NEAR = "too_near", "Step back."
    OFF_CENTRE = "off_centre", "Move to the middle."
    TURNED = "turned", "Face the camera."
    COVERED = "covered", "Uncover your face."
    SEVERAL_FACES = "several_faces", "One person at a time, please."
    UNUSABLE = "unusable", "This face can't be measured. Please ask for help."
    HOLD_STILL = "hold_still", "Hold still."
    TURN_LEFT = "turn_left", "Slowly turn your head to your left."
    TURN_RIGHT = "turn_right", "Slowly turn your head to your right."
    DONE = "done", "Thank you."

    def __new__(cls, code: str, sentence: str = "") -> "Hint":
        hint = str.__new__(cls, code)
        hint._value_, hint.sentence = code, sentence
        return hint

    @classmethod
    def for_refusal(cls, reason: str) -> "Hint":
        """The remedy for a NoFaceError's reason, where someone is known to be there."""
        alike = {"partial": cls.COVERED, "no_face": cls.TURNED, "no_nose": cls.TURNED, "bystander": cls.TURNED}
        return ({hint.value: hint for hint in cls} | alike).get(reason, cls.UNUSABLE)
