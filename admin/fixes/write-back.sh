#!/bin/sh
# Lets writes wait for ten minutes while the machine is on battery, so that its disk can sleep.
# The arguments are the mount points whose commit= changes too.
# With JOURNAL=1, the journal stays in memory meanwhile, since journald syncs its files.
LOW_PERCENT=15
WAIT_S=600
TIMERS="vm/dirty_expire_centisecs vm/dirty_writeback_centisecs fs/xfs/xfssyncd_centisecs"

power() {
    found=mains
    for supply in /sys/class/power_supply/*; do
        scope='' status='' online='' capacity=0
        for key in scope status online capacity; do
            [ ! -r "$supply/$key" ] || read -r "${key?}" < "$supply/$key"
        done
        [ "$scope" != Device ] || continue  # a mouse's battery
        [ "${online:-0}" = 0 ] || { found=mains; return; }
        if [ "$status" = Discharging ] && [ "$found" != battery ]; then
            if [ "${capacity:-0}" -gt $LOW_PERCENT ]; then found=battery; else found=low; fi
        fi
    done
}

# Notes each timer's usual value, as TIMER=VALUE.
note_timers() {
    usual=''
    for timer in $TIMERS; do
        [ ! -e "/proc/sys/$timer" ] || usual="$usual $timer=$(cat "/proc/sys/$timer")"
    done
}

# Prints what a timer should be now, given its usual value. On a low battery that is at most the kernel's default.
wanted() {
    if [ "$now" = battery ]; then echo ${WAIT_S}00; elif [ "$1" -gt 3000 ]; then echo 3000; else echo "$1"; fi
}

# TLP writes its own values at any time, so this is done at every look. Its settings cannot do the job: they know no
# low battery, and from TLP 1.9 those for the battery also hold on mains, under the balanced profile.
set_timers() {
    for pair in $usual; do
        timer=/proc/sys/${pair%=*} value=$(wanted "${pair#*=}")
        [ "$(cat "$timer")" = "$value" ] || echo "$value" > "$timer"
    done
}

# A timer that another program has set meanwhile is left as it is.
restore_timers() {
    [ "$now" != mains ] || return 0
    for pair in $usual; do
        timer=/proc/sys/${pair%=*}
        [ "$(cat "$timer")" != "$(wanted "${pair#*=}")" ] || echo "${pair#*=}" > "$timer"
    done
}

remount() {
    mount --options-source=mtab -o "remount,commit=$2" "$1"
}

begin() {
    commits=''
    for point; do
        commit=$(findmnt -no OPTIONS "$point" | sed -n 's/.*commit=\([0-9]*\).*/\1/p' | tail -n 1)
        commits="$commits${commit:-0} "  # 0 is the file system's own default
        remount "$point" $WAIT_S
    done
    [ "$JOURNAL" != 1 ] || journalctl --relinquish-var
}

end() {
    [ "$JOURNAL" != 1 ] || journalctl --flush
    for point; do
        remount "$point" "${commits%% *}"
        commits=${commits#* }
        sync -f "$point"
    done
}

now=mains
note_timers
trap 'restore_timers; [ $now != battery ] || end "$@"; exit 0' TERM INT
while :; do
    power
    before=$now
    [ $found != mains ] || restore_timers
    now=$found
    if [ $now = mains ]; then note_timers; else set_timers; fi
    if [ $now != $before ]; then
        [ $now != battery ] || begin "$@"
        [ $before != battery ] || end "$@"
    fi
    sleep 10 &
    wait $!
done
