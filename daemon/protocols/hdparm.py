"""What hdparm's output means. Output that is not understood leaves the result in doubt, and never means success."""

import errno
import re

from spinwise.daemon.protocols import scsi
from spinwise.daemon.protocols.messages import ProgramResult, Receipt, Response, Says

_SENSE = re.compile(r"bad/missing sense data(?:, sb\[\]:)?((?:\s+[0-9a-f]{2}\b)*)")
_STATE = re.compile(r"drive state is:\s*(\S+)")
# hdparm's exit status is an errno. EINVAL is not a rejection: hdparm gives it after a USB transport error or timeout.
_RECEIPTS = {0: Receipt.TAKEN, errno.EIO: Receipt.REJECTED, errno.ENOTTY: Receipt.REJECTED}


def read_stop(reply: ProgramResult) -> Receipt:
    if reply.missing:
        return Receipt.NOT_SENT
    if reply.status is None or reply.status not in _RECEIPTS:
        return Receipt.UNCLEAR
    # hdparm exits 0 after a rejection or a reset, and only prints the sense data. hdparm prints the same complaint
    # after a success whose sense data is in fixed format, or is all zeroes.
    if found := _SENSE.search(reply.output):
        sense = bytes.fromhex(found[1])
        failed = Response(scsi.CHECK_CONDITION, sense)
        if not sense or (scsi.sense_of(sense) and not scsi.succeeded(failed)):
            return scsi.receipt(failed)
    return _RECEIPTS[reply.status]


def read_power(reply: ProgramResult) -> Says:
    found = _STATE.search(reply.output)
    # After any complaint about sense data hdparm decodes zeroes, which read as "standby".
    if reply.status != 0 or not found or "SG_IO" in reply.output:
        return Says.UNKNOWN
    return {"active/idle": Says.SPINNING, "idle": Says.SPINNING, "standby": Says.STANDBY}.get(found[1], Says.UNKNOWN)


def complaint(reply: ProgramResult) -> str:
    if reply.missing:
        return "hdparm is not installed"
    last_line = reply.output.strip().rpartition("\n")[2].strip()[:120]
    if reply.status is None:
        return f"hdparm {last_line}"
    return f"hdparm exited with status {reply.status}" + (f" ({last_line})" if last_line else "")
