"""A made-up /sys, udev database, table of mounts and fstab, laid out as Linux 6.1 and udev 252 do."""

import itertools
import os
import shutil

from spinwise.daemon.host.linux import journal, mounts, power, runtime_pm, topology

PCI = "pci0000:00/0000:00:1f.2"


class Tree:
    def __init__(self, folder, monkeypatch):
        self.folder, self.nodes, self._numbers = folder, {}, itertools.count(1)
        for module, names in (
            (topology, ("BLOCK", "NUMBERS", "BTRFS", "UDEV", "ZFS_TXG_TIMEOUT", "XFS_SYNC_CENTISECS")),
            (journal, ("MACHINE_ID", "IN_MEMORY", "RUNNING_UNITS")),
            (runtime_pm, ("RECORDS",)),
            (mounts, ("OWN_MOUNTS", "SYSTEM_MOUNTS", "FSTAB", "CRYPTTAB")),
            (power, ("SUPPLIES",)),
        ):
            for name in names:
                monkeypatch.setattr(module, name, folder / getattr(module, name).relative_to("/"))
        monkeypatch.setattr(topology, "name_at", self.nodes.get)  # only root can make device nodes
        for made in (topology.BLOCK, topology.NUMBERS, topology.UDEV):
            made.mkdir(parents=True)

    def write(self, folder, files):
        for name, value in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(value if isinstance(value, bytes) else f"{value}\n".encode())

    def disk(self, name, port="ata1", address=None, vendor="ATA", rpm=None, files=(), **known):
        address = address or f"{next(self._numbers)}:0:0:0"
        host, target = address.partition(":")[0], address.rpartition(":")[0]
        before, _, after = port.partition("|")
        unit = self.folder / "sys/devices" / PCI / before / f"host{host}" / after / f"target{target}" / address
        self.write(unit, {"vendor": vendor, "type": 0, f"scsi_disk/{address}/allow_restart": 0, **dict(files)})
        if rpm is not None:
            self.write(unit, {"vpd_pgb1": b"\0\xb1\0\x3c" + rpm.to_bytes(2) + b"\0\2"})
        self._add(unit / "block" / name, **known)
        (unit / "block" / name / "device").symlink_to(unit)
        return name

    def partition(self, name, **known):
        self._add((topology.BLOCK / name.rstrip("0123456789")).resolve() / name, {"partition": 1}, **known)

    def stack(self, name, parts, files=(), **known):
        self._add(folder := self.folder / "sys/devices/virtual/block" / name, dict(files), **known)
        for part in parts:
            for link, target in ((folder / "slaves" / part, part), (topology.BLOCK / part / "holders" / name, name)):
                link.parent.mkdir(exist_ok=True)
                link.symlink_to((topology.BLOCK / target).resolve())

    def unplug(self, name):
        for gone in (*topology.partitions(name), name):
            (topology.NUMBERS / self.number(gone)).unlink()
            folder = (topology.BLOCK / gone).resolve()
            (topology.BLOCK / gone).unlink()
            shutil.rmtree(folder)
            for path in [path for path, node in self.nodes.items() if node == gone]:
                del self.nodes[path]

    def number(self, name):
        return topology.attribute(topology.BLOCK / name / "dev")

    def mount(self, point, source, kind="ext4", root="/", tables=("OWN_MOUNTS", "SYSTEM_MOUNTS")):
        number = self.number(self.nodes[source]) if kind == "ext4" else "0:77"
        line = f"30 1 {number} {root} {str(point).replace(' ', r'%040')} rw shared:1 - {kind} {source} rw"
        for table in tables:
            self.append(getattr(mounts, table), line.replace("%", "\\"))

    def unmount(self, point):
        for table in (mounts.OWN_MOUNTS, mounts.SYSTEM_MOUNTS):
            table.write_text("".join(line for line in table.read_text().splitlines(True) if f" {point} " not in line))

    def append(self, path, line):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(os.fsencode(f"{line}\n"))

    def _add(self, folder, files=(), links=(), rotational=1, **known):
        count = next(self._numbers)
        facts = {"dev": f"8:{count}", "diskseq": count, "size": 1000, "queue/rotational": rotational}
        self.write(folder, facts | dict(files))
        (topology.BLOCK / folder.name).symlink_to(folder)
        (topology.NUMBERS / f"8:{count}").symlink_to(folder)
        lines = [*(f"S:{link}" for link in links), "I:1", *(f"E:{key}={value}" for key, value in known.items())]
        self.write(topology.UDEV, {f"b8:{count}": "\n".join(lines)})
        self.nodes |= {f"/dev/{path}": folder.name for path in (folder.name, *links)}
