"""A stand-in for `systemctl show` and `list-units`, for the plain units of a made-up root. Guests have the real one."""

import re
import shlex


def systemctl(root, arguments, user_id):
    folders = [root / "etc/systemd/system", root / "lib/systemd/system"]
    if user_id is not None:
        folders = list(root.glob("home/*/.config/systemd/user"))
    if arguments[0] == "list-units":
        timers = (link.name for folder in folders for link in folder.glob("*.wants/*.timer"))
        return "".join(f"{name} loaded active waiting A timer\n" for name in timers)
    return "\n".join(_shown(root, folders, name) for name in arguments[arguments.index("--") + 1 :])


def _shown(root, folders, name):
    names = (name, re.sub(r"@.*\.", "@.", name))
    files = [folder / each for each in names for folder in folders if (folder / each).is_file()][:1]
    if not files:
        return f"Id={name}\nNames={name}\nLoadState=not-found\n"
    files += sorted({path for each in names for folder in folders for path in folder.glob(f"{each}.d/*.conf")})
    keys, text = {}, "\n".join(path.read_text() for path in files).replace("\\\n", " ")
    for key, value in re.findall(r"^(\w+)=(.*)", text, re.M):
        value = re.sub("%[iI]", name.rpartition(".")[0].partition("@")[2], value)
        keys[key] = [*keys.get(key, ()), value] if value else []
    paths = [f"/{path.relative_to(root)}" for path in files]
    lines = [f"Id={name}", f"Names={name}", "LoadState=loaded", f"FragmentPath={paths[0]}"]
    lines.append(f"DropInPaths={' '.join(paths[1:])}")
    if name.endswith(".timer"):
        lines.append(f"Triggers={keys.pop('Unit', [name.replace('.timer', '.service')])[-1]}")
    return "\n".join([*lines, *(_line(key, value) for key, values in keys.items() for value in values)]) + "\n"


def _line(key, value):
    if key.startswith("Exec"):
        words = shlex.split(value.lstrip("-+"))
        return f"{key}={{ path={words[0]} ; argv[]={' '.join(words)} ; ignore_errors=no ; pid=0 }}"
    if key == "EnvironmentFile":
        return f"EnvironmentFiles={value.lstrip('-')} (ignore_errors=yes)"
    if key == "OnCalendar":
        return f"TimersCalendar={{ OnCalendar={value} ; next_elapse=(null) }}"
    if key.startswith("OnUnit"):
        return f"TimersMonotonic={{ {key.replace('Sec', 'USec')}={value} ; next_elapse=0 }}"
    return f"{key}={value}"
