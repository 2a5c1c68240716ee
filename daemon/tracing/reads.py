"""Tells a program that only lists folders from a program that reads files, by its requests to a device. Pure."""

from collections.abc import Collection

from spinwise.daemon.tracing.tracer import Read

BLOCK_SECTORS = 8
# ext4 reads up to 32 blocks ahead around an inode, and in a folder that has no index, such as lost+found.
READ_AHEAD_SECTORS = 33 * BLOCK_SECTORS


def only_metadata(reads: Collection[Read]) -> bool:
    """True if none of these requests is for the contents of a file.

    File systems mark their requests for metadata, but ext4's read-ahead of metadata is marked like a file's. That
    read-ahead is known by lying beside a marked request. The trace may be cut off before the marked request comes, and
    then the read-ahead of inodes is known by coming as a row of single blocks, where a file's would be one request.
    The listing of lost+found has no marked request at all. It reads ahead one block and then the next four, where a
    file's read-ahead would double.
    """
    marked = {read.sector for read in reads if read.metadata}
    single_blocks = {read.sector for read in reads if read.ahead and read.sectors <= BLOCK_SECTORS}
    four_blocks = {read.sector for read in reads if read.ahead and read.sectors == 4 * BLOCK_SECTORS}
    marked |= {sector for sector in single_blocks if sector + BLOCK_SECTORS in four_blocks}

    def is_metadata(read: Read) -> bool:
        if read.metadata:
            return True
        if not read.ahead or read.sectors > READ_AHEAD_SECTORS:
            return False
        neighbours = {read.sector - read.sectors, read.sector + read.sectors}
        if read.sector in single_blocks and neighbours & single_blocks:
            return True
        return any(abs(read.sector - sector) <= READ_AHEAD_SECTORS for sector in marked)

    return bool(marked) and all(map(is_metadata, reads))
