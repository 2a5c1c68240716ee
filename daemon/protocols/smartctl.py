"""What smartctl's output means. smartctl can reach a disk behind a bridge that has its maker's own pass-through."""

import json
from typing import Any

from spinwise.daemon.protocols import ata
from spinwise.daemon.protocols.messages import ProgramResult

# --nocheck is left out. A bridge that drops the power state would pass for asleep, and hide a running self-test.
SELF_TEST = ("smartctl", "--json=c", "--info", "--capabilities", "--attributes", "--health")


def read(reply: ProgramResult) -> dict[str, Any]:
    """The exit status is ignored, because smartctl also sets bits in it for a disk that is worn or failing."""
    try:
        told = json.loads(reply.output)
        rows = told.get("ata_smart_attributes", {}).get("table", ())
        attributes = {
            row["id"]: ata.Attribute(row.get("value", 0), row["raw"]["value"], row.get("flags", {}).get("value", 0))
            for row in rows
        }
        fields = ata.read_smart(told["ata_smart_data"]["self_test"]["status"]["value"], attributes)
        if serial := ata.plain_serial(told.get("serial_number", "")):
            fields["serial"] = serial
        return {**fields, "passed": told.get("smart_status", {}).get("passed")}
    except (ValueError, LookupError, TypeError, AttributeError):
        return {}
