#!/bin/sh
# Usage: callers.sh [ROOT]. As spinwise is removed, this undoes the fixes of its own that call it, and names each other
# line that does. It is a shell script, since a package has to be removable when its Python has gone.
root=${1-}
CALL="(^|[^[:alnum:]_.-])spinwise[\"']?[[:space:]]+[a-z-]|bin/spinwise([^[:alnum:]_./-]|\$)"
NOT_RUN='^[^:]*:[0-9]+:[[:space:]]*([#;]|Description=)'
LAUNCHER='^[^:]*/usr/local/bin/spinwise:'

calls_in() {
    grep -rsnHIE -- "$CALL" "$@" | grep -avE -e "$NOT_RUN" -e "$LAUNCHER"
}

# Each fix has a script that undoes it, with a line `remove PATH CHECKSUM` for each of its files.
remove() {
    calls_in "$1"
}
for undo in "$root"/etc/spinwise/fixes/*.undo; do
    [ -z "$(eval "$(grep -s '^remove ' "$undo")")" ] || sh "$undo"
done

found=$(calls_in "$root"/etc/crontab "$root"/etc/anacrontab "$root"/etc/cron.*/* "$root"/var/spool/cron \
    "$root"/etc/systemd/system "$root"/etc/systemd/user "$root"/root/.config/systemd/user \
    "$root"/home/*/.config/systemd/user "$root"/usr/local/bin/* "$root"/usr/local/sbin/*)
[ -n "$found" ] || exit 0

echo
echo "These lines still call spinwise, and have been left as they are:"
echo
printf '%s\n' "$found" | sed -E 's/^([^:]*):([0-9]+):[[:space:]]*/    \1, line \2: /' | tr '\001-\011\013-\037\177' ' '
echo
echo "Without spinwise, a job behind it does not run. Take out the words from 'spinwise' up to '--' or '&&', or delete a"
echo "line that only waits. Look in your own scripts too: only those in cron's folders and /usr/local were searched."
