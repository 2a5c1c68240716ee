"""Sense data, as SPC lays it out."""

NO_SENSE = (0x00, 0x00, 0x00)
NEEDS_START = (0x02, 0x04, 0x02)
POWER_NOT_GRANTED = (0x02, 0x04, 0x1C)
MEDIUM_CHANGED = (0x06, 0x28, 0x00)
INVALID_OPERATION = (0x05, 0x20, 0x00)
INVALID_FIELD = (0x05, 0x24, 0x00)
INVALID_PARAMETER = (0x05, 0x26, 0x00)
# The qualifiers of 5Eh for each low-power condition: when a timer led to it, and when a command did.
LOW_POWER = {"idle_a": (1, 3), "idle_b": (5, 6), "idle_c": (7, 8), "standby_y": (9, 10), "standby": (2, 4)}


class TransportError(Exception):
    """The command is lost between a USB host and its bridge."""


class CheckCondition(Exception):
    def __init__(self, sense, data=b""):
        self.sense, self.data = sense, data


def fixed(key, code, qualifier, information=None, specific=bytes(4)):
    head = bytes([0x70 if information is None else 0xF0, 0, key])
    return head + (information or bytes(4)) + b"\x0a" + specific + bytes([code, qualifier, 0, 0, 0, 0])


def described(key, code, qualifier, descriptors=b""):
    return bytes([0x72, key, code, qualifier, 0, 0, 0, len(descriptors)]) + descriptors
