"""Sends a SCSI command to a disk, through the kernel's SG_IO (include/scsi/sg.h)."""

import ctypes
import fcntl
import time

from spinwise.daemon.protocols.messages import Command, Response
from spinwise.daemon.protocols.scsi import CHECK_CONDITION

TIMEOUT_MS = 60_000  # a command can queue behind a whole spin-up
_SG_IO, _NO_DATA, _FROM_DISK, _DRIVER_SENSE = 0x2285, -1, -3, 0x08


class _Header(ctypes.Structure):
    _fields_ = (
        ("interface_id", ctypes.c_int),
        ("dxfer_direction", ctypes.c_int),
        ("cmd_len", ctypes.c_ubyte),
        ("mx_sb_len", ctypes.c_ubyte),
        ("iovec_count", ctypes.c_ushort),
        ("dxfer_len", ctypes.c_uint),
        ("dxferp", ctypes.c_void_p),
        ("cmdp", ctypes.c_void_p),
        ("sbp", ctypes.c_void_p),
        ("timeout", ctypes.c_uint),
        ("flags", ctypes.c_uint),
        ("pack_id", ctypes.c_int),
        ("usr_ptr", ctypes.c_void_p),
        ("status", ctypes.c_ubyte),
        ("masked_status", ctypes.c_ubyte),
        ("msg_status", ctypes.c_ubyte),
        ("sb_len_wr", ctypes.c_ubyte),
        ("host_status", ctypes.c_ushort),
        ("driver_status", ctypes.c_ushort),
        ("resid", ctypes.c_int),
        ("duration", ctypes.c_uint),
        ("info", ctypes.c_uint),
    )


def send(fd: int, command: Command) -> Response:
    """This blocks. Drivers misreport how much they transferred, so the whole buffer is returned, padded with zeroes."""
    buffer = ctypes.create_string_buffer
    cdb, data, sense = buffer(command.cdb), buffer(command.length), buffer(64)
    header = _Header(
        interface_id=ord("S"),
        dxfer_direction=_FROM_DISK if command.length else _NO_DATA,
        cmd_len=len(command.cdb),
        mx_sb_len=len(sense),
        dxfer_len=command.length,
        dxferp=ctypes.addressof(data) if command.length else None,
        cmdp=ctypes.addressof(cdb),
        sbp=ctypes.addressof(sense),
        timeout=TIMEOUT_MS,
    )
    began_s = time.monotonic()
    fcntl.ioctl(fd, _SG_IO, header)
    return Response(_status_of(header), sense.raw[: header.sb_len_wr], data.raw, time.monotonic() - began_s)


def _status_of(header: _Header) -> int | None:
    """The SCSI status, or None if the command was lost between the kernel and the disk."""
    transport_failed = header.host_status or header.driver_status & 0x0F not in (0, _DRIVER_SENSE)
    if transport_failed and not header.sb_len_wr:
        return None
    # The kernel also sets a host status for some errors that the disk itself has explained in sense data.
    if header.host_status and not header.status:
        return CHECK_CONDITION
    return int(header.status)
