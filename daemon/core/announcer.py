"""Tells a disk's users, through `events`, hooks and MQTT, when it stops, slows, wakes or has a new problem."""

from spinwise.daemon.core import questions
from spinwise.daemon.core.disk import Disk
from spinwise.daemon.core.events import Announce, Changed
from spinwise.daemon.protocols.messages import Says
from spinwise.learner.records import UNKNOWN

# The event for each change of state. The first state that is known is no news.
EVENTS = {
    (Says.SPINNING, Says.SLOW): "slow",
    (Says.SPINNING, Says.STANDBY): "stop",
    (Says.SLOW, Says.STANDBY): "stop",
    (Says.STANDBY, Says.SPINNING): "wake",
    (Says.STANDBY, Says.SLOW): "wake",
}


class Announcer:
    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._state = Says.UNKNOWN  # as last announced
        self._problem = ""

    def announce(self, problem: str, cause: str, program: str, cause_is_known: bool) -> None:
        """`cause` and `program` say what ended the last idle period."""
        disk = self._disk
        if (state := _state_of(disk, cause_is_known)) not in (self._state, Says.UNKNOWN):
            event, self._state = EVENTS.get((self._state, state)), state
            if event == "wake":
                disk.effects.append(Announce(disk.info, event, cause, None if program == UNKNOWN else program))
            elif event:
                disk.effects.append(Announce(disk.info, event))
        if problem != self._problem:
            self._problem = problem
            disk.effects.append(Changed())
            if problem:
                disk.effects.append(Announce(disk.info, "problem", problem=problem))
                disk.say(problem)


def _state_of(disk: Disk, cause_is_known: bool) -> Says:
    if questions.is_slow(disk):
        return Says.SLOW
    if questions.is_waking(disk) and not cause_is_known:
        return Says.UNKNOWN
    if questions.may_be_asleep(disk) and disk.sleep.stopped and disk.sleep.end_s is None:
        return Says.STANDBY  # A stop is announced even where the disk cannot confirm it.
    return questions.shown_state(disk)
