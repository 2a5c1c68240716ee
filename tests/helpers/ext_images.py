"""Images of ext2, ext3 and ext4 with every kind of metadata, and what e2fsprogs says lies where in them."""

import os
import re
import subprocess

_ENVIRONMENT = os.environ | {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin", "LC_ALL": "C", "DEBUGFS_PAGER": "cat"}
SMALL_GROUPS = "-b 1024 -g 256 -N 2048"  # so that a small image has many blocks of descriptors

# Each has mke2fs's arguments, and the size to which resize2fs then takes it.
LAYOUTS = {
    "ext4": ("-t ext4 -b 4096", None),
    "ext4 with 1 KiB blocks": ("-t ext4 -b 1024", None),
    "ext4 with 64 KiB blocks": ("-t ext4 -b 65536 -O ^has_journal -N 1024", None),
    "ext4 without 64bit, flex_bg or checksums": ("-t ext4 -b 2048 -g 2048 -O ^64bit,^flex_bg,^metadata_csum", None),
    "ext3": ("-t ext3 -b 1024", None),
    "ext2 without dir_index, with small inodes": ("-t ext2 -b 4096 -I 128 -O ^dir_index", None),
    "ext2 of revision 0": ("-t ext2 -b 1024 -r 0", None),
    "meta_bg": (f"-t ext4 {SMALL_GROUPS} -O meta_bg,^resize_inode", None),
    "meta_bg without sparse_super": (f"-t ext4 {SMALL_GROUPS} -O meta_bg,^resize_inode,^sparse_super", None),
    "meta_bg with wide descriptors": (f"-t ext4 {SMALL_GROUPS} -O meta_bg,^resize_inode -E desc_size=1024", None),
    "sparse_super2": (f"-t ext4 {SMALL_GROUPS} -O sparse_super2,meta_bg,^resize_inode -E desc_size=1024", None),
    "bigalloc": ("-t ext4 -b 4096 -O bigalloc -C 16384", None),
    "bigalloc with 1 KiB blocks and meta_bg": (
        "-t ext4 -b 1024 -O bigalloc,meta_bg,^resize_inode -C 4096 -g 256",
        None,
    ),
    "inline_data": ("-t ext4 -b 4096 -O inline_data", None),
    "ea_inode": ("-t ext4 -b 4096 -O ea_inode", None),
    "ea_inode with indirect blocks": ("-t ext3 -b 1024 -O ea_inode", None),
    "inodes as large as a block": ("-t ext4 -b 1024 -I 1024 -N 1024", None),
    "every other feature": (
        "-t ext4 -b 4096 -O large_dir,casefold,encrypt,verity,quota,project,metadata_csum_seed,fast_commit",
        None,
    ),
    "grown": ("-t ext4 -b 1024 -g 1024", "200M"),
    "grown with meta_bg": (f"-t ext4 {SMALL_GROUPS} -O meta_bg,^resize_inode", "100M"),
    "shrunk": ("-t ext4 -b 1024 -g 1024", "20M"),
}


def run(*command, stdin="", may_exit_with=(0,)):
    done = subprocess.run(list(map(str, command)), input=stdin, capture_output=True, text=True, env=_ENVIRONMENT)
    assert done.returncode in may_exit_with, done.stdout + done.stderr
    return done.stdout


def make_image(path, arguments, resize_to=None):
    run("mke2fs", "-qF", *arguments.split(), path, "48M")
    (small := path.with_name("small")).write_text("x" * 300)
    (large := path.with_name("large")).write_text("y" * 4090)
    block_bytes = int(re.search(r"-b (\d+)", arguments)[1])
    lines = ["mkdir many", "mkdir empty", "symlink short target", f"symlink long {'t' * 300}", "mknod pipe p"]
    lines += [f"symlink just-short {'t' * 59}", f"symlink just-long {'t' * 60}"]
    for number in range(120):
        lines.append(f"mkdir many/{number:0200}" if number % 10 == 0 else f"write {small} many/{number:0200}")
    lines += [f"rm many/{number:0200}" for number in range(41, 100) if number % 10]  # which leaves gaps in the table
    if "-r 0" not in arguments:
        lines += [f"write {small} tagged", f"ea_set -f {small} tagged user.a", f"ea_set -f {small} empty user.b"]
        lines += [f"ea_set -f {small} short trusted.c"]
    if "ea_inode" in arguments:
        lines.append(f"ea_set -f {large} tagged user.large")
    run("debugfs", "-wf", "-", path, stdin="\n".join(lines))
    run("e2fsck", "-fyD", path, may_exit_with=(0, 1))  # it gives the large folder an index
    # Two folders that grow by turns get an extent for each block, and so an extent tree or double indirect blocks.
    turns = ["expand_dir left", "expand_dir right"] * (350 if block_bytes == 1024 else 20)
    run("debugfs", "-wf", "-", path, stdin="\n".join(["mkdir left", "mkdir right", *turns]))
    if resize_to:
        run("resize2fs", "-f", path, resize_to)
    return path


def witnessed(path):
    """The block size, the blocks that a listing needs, those of folders without an index, and the entries."""
    dump = run("dumpe2fs", path)
    block_bytes, per_group = (int(re.search(rf"{key}: +(\d+)", dump)[1]) for key in ("Block size", "Inodes per group"))
    blocks, inodes = {1024 // block_bytes}, []
    descriptors = re.findall(r"Primary superblock at \d+, Group descriptors at ([\d-]+)", dump)
    groups = re.split(r"\nGroup \d+: ", dump)[1:]
    width = int(found[1]) if (found := re.search(r"Group descriptor size: +(\d+)", dump)) else 32
    for number, group in enumerate(groups):
        if number % (block_bytes // width) == 0:  # the others are copies
            descriptors += re.findall(r"Group descriptor at (\d+)", group)
        free = _numbers(re.search(r"Free inodes: (.*)", group)[1])
        if used := set(range(number * per_group + 1, (number + 1) * per_group + 1)) - free:
            blocks.add(int(re.search(r"Inode bitmap at (\d+)", group)[1]))
            inodes += used
    blocks |= _numbers(",".join(descriptors))
    told = run("debugfs", "-f", "-", path, stdin="".join(f"imap <{n}>\nstat <{n}>\nblocks <{n}>\n" for n in inodes))
    unindexed, entries = set(), 0
    for inode, text in zip(inodes, told.split("debugfs: imap")[1:], strict=True):
        blocks |= {int(re.search(rf"{key} (\d+)", text)[1]) for key in ("located at block", "File ACL:")} - {0}
        kind, flags = re.search(r"Type: (\w+).*Flags: (\w+)", text).groups()
        holds_xattr, is_indexed = int(flags, 16) & 0x200000, int(flags, 16) & 0x1000
        entries += (inode == 2 or inode >= 11) and not holds_xattr
        if kind == "directory" or holds_xattr or (kind == "symlink" and "Fast link" not in text):
            own = set(map(int, text.rpartition(">\n")[2].split()))
            blocks |= own
            is_one_block = int(re.search(r"Size: (\d+)", text)[1]) == block_bytes
            if kind == "directory" and not ("dir_index" in dump and (is_indexed or is_one_block)):
                unindexed |= own - set(map(int, re.findall(r"\((?:ETB\d|[DT]?IND)\):(\d+)", text)))
    return block_bytes, blocks, unindexed, entries


def _numbers(text):
    ranges = (part.split("-") for part in re.findall(r"[\d-]+", text))
    return {number for ends in ranges for number in range(int(ends[0]), int(ends[-1]) + 1)}
