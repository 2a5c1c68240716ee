"""What programs may read from spinwise, for its man page."""

from spinwise.daemon.log.tally import DECLARED

STATUS = {
    "running, dry_run": "Whether the service runs, and whether it only watches.",
    "problems": "The service's own, with its settings or its log.",
    "left_alone": "The disks that it does not manage, each with device, model and why.",
    "absent": "Names from the settings or from --disk whose disk is not there.",
    "pid, not_tracing": "Its process, and why it cannot name the programs that wake a disk, or null.",
    "disks": "The disks that it manages, each with the fields below.",
    "waiting": "The jobs that wait in when-awake, the oldest first.",
}
JOB = {
    "disks": "The disks that it waits for, each with identity, label and device, which is null while it is unplugged.",
    "any, next_use": "Whether it has those flags.",
    "waited_s": "How long it has waited.",
    "deadline, deadline_in_s": "When it runs at the latest, as Unix time and in seconds from now, or null for never.",
    "pid, unit, command": "Its process, its systemd unit or null, and the beginning of its command. All three are null "
    "for anyone but root and the group spinwise.",
}
DISK = {
    "device, identity, model, group": "Which disk it is, and its array or null. The identity outlasts a reboot.",
    "serial": "The serial number that a USB disk itself has given, or null.",
    "label": "Its mount point, or else its label, or an empty string.",
    "state": "spinning, standby or unknown.",
    "slow": "true while it turns at low RPM. Its state is then spinning.",
    "idle_s, timeout_s, stop_in_s": "The time since its last request, its timeout, and the time left. Each is null "
    "while it is busy, or for never.",
    "busy_s": "How long it has been in use with no idle period, or null.",
    "reason": "Why it has this timeout.",
    "held": "true while spinwise hold or awake_hours keeps it awake.",
    "problem": "Why it is not being stopped as it should be, or null.",
    "hint": "Something to know that is no problem, or null.",
    "asleep_s, slow_s": "How much of the present idle period is credited as asleep, and as slow.",
    **{each.status: each.meaning for each in DECLARED.values() if each.status},
    "budget_left": "The stops that the wear budget allows now, or null if it is unlimited.",
    "saved_wh": "The low and the high estimate against never stopping. They are equal where its size is known.",
    "health": "null, or temperature_c, passed (the SMART verdict), starts, head_loads, reallocated, pending, "
    "uncorrectable, crc_errors, grown_defects, and age_s, the time since these were read. Any may be null.",
    "settings, profile_why": "The settings in force, and why it has that profile.",
    "route": "How it is stopped: ata, standby or runtime-pm, or null until it has been.",
    "shown": "What it has said of itself, and has been shown to do.",
    "listings": "wanted (whether keep_listings is on), running (whether its unit runs) and file_systems. Each of those "
    "has mount, device, disks, state (held, reading, waiting, too large or refused), why, entries, held_bytes, "
    "needs_bytes, others_bytes (held for other file systems), limit_bytes and with_atime (mounts that lack noatime).",
    "last_wake": "The cause, program, unit and age_s of its last wake. This and the next four are null for anyone but "
    "root and the group spinwise.",
    "wakes": "Its wakes, by program.",
    "busy_with": "The programs that are using it now.",
    "busy_by": "The same in full, each with program, unit, container and kind. After a minute without a pause, busy_s "
    "is for how long each has kept the disk busy.",
    "commands": "What other programs were seen to send it, each with program, unit, action, count, wakes, age_s and "
    "every_s. first_age_s dates its first command, woke_age_s its latest wake, and wakes_every_s is the time between "
    "its latest two wakes.",
}
EVENT = {
    "time": "Unix time.",
    "event": "stop, slow, wake, problem or health. Each member of an array has its own events.",
    "device, identity, label": "The disk, or null for a problem with the settings or the log.",
    "cause": "Of a wake: request (a read or a write), command (such as a SMART query), wake (spinwise wake or "
    "awake_hours), suspend (the machine resumed) or unknown.",
    "program": "Which program woke it, if that is known. It is null for anyone but root and the group spinwise.",
    "problem": "The new problem. For health: which count rose, or that the SMART verdict failed.",
}
TOPICS = {
    "spinwise/HOST/status": "online while the service runs, and otherwise offline.",
    "spinwise/HOST/event": "Each event as JSON. Its program is null unless you ask for it.",
    "spinwise/HOST/problem, spinwise/HOST/details": "ON or OFF for the service's own problems, and those as JSON.",
    "spinwise/HOST/DISK/state": "spinning, standby or unknown.",
    "spinwise/HOST/DISK/temperature": "In degrees Celsius, or None.",
    "spinwise/HOST/DISK/health": "The SMART verdict: passed, failed or None.",
    "spinwise/HOST/DISK/stops": "The stops that it has taken.",
    "spinwise/HOST/DISK/problem": "ON or OFF.",
    "spinwise/HOST/DISK/reallocated, pending, uncorrectable, crc_errors, grown_defects": "Those that the disk gives.",
    "spinwise/HOST/DISK/details": "Its device, label, identity, slow and problem, as JSON.",
    "homeassistant/": "Home Assistant's discovery of all these.",
}
