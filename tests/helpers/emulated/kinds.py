"""The disks, a row each."""

import zlib
from typing import NamedTuple

# How a disk is attached. QEMU's adapters rewrite sense data in fixed format, which would lose a descriptor's ATA
# registers. So for ISCSI the guest's own kernel logs in to the target, which answers as Linux's ATA layer does.
# They also pass on no maker's own command, so USB_IP is a bridge that the guest's kernel reaches by the network.
ISCSI, SAS_ADAPTER, PLAIN_ADAPTER = "iscsi", "mptsas", "virtio-scsi"
USB_STORAGE, UAS, USB_IP = USB_LINKS = "usb-storage", "uas", "usbip"

CELSIUS, HOURS = 34, 4400
RATED_STARTS, RATED_LOADS = 50_000, 600_000
SPEED_UP_S = 3.2  # from low RPM
DEFAULT_TIMERS_S = {"idle_a": 1, "idle_b": 120, "idle_c": 240, "standby_y": 600, "standby": 900}
# ACS leaves APM's times to the maker. Each condition comes at levels below the first number, after the second.
APM_TIMERS_S = {"idle_b": (254, 5), "standby": (128, 10)}


class Docked(NamedTuple):
    """One of the disks that take turns in a dock."""

    serial: str
    starts: int
    reallocated: int = 0


class Kind(NamedTuple):
    serial: str
    link: str
    # "ata", "scsi", "jmicron" for a bridge that passes on ATA commands only in that maker's way, or "neither" for one
    # that passes on none and has no log pages.
    speaks: str
    spin_up_s: float = 13.0
    spin_down_s: float = 0.0
    spinning_code: int = 0xFF  # its answer to CHECK POWER MODE while it spins
    really_stops: bool = True
    wakes_after_s: float | None = None  # by itself, each time that it has slept this long
    sense_on_waking: tuple[int, int, int] | None = None  # for the request that wakes it
    standby_is_a_stop: bool = False  # after the standby condition it waits for a start command
    power_supply: str = ""  # while another disk on it spins up, a request that would wake this one fails
    loads: int = 900
    conditions: bool = False  # it has idle_a to standby_y
    conditions_enabled: bool = True  # only ATA has this switch
    timers_s: tuple[tuple[str, float], ...] = ()  # those of its own that are on, by the condition that each leads to
    apm: int | None = None  # its level at power-on, if it has APM
    scan_log: bool = False  # the log page in which a SCSI disk states its hours
    smart: bool = True  # enabled
    after_a_self_test: int = 0x00  # SMART's status byte
    mute: bool = False  # its bridge starts it when need be, and never tells its state
    fragile: bool = False  # its bridge hangs on a VPD page, or a request for more than 18 bytes of sense
    removable: bool = False  # its bridge claims a removable medium, so the kernel polls it every two seconds
    lost_stops: int = 0  # so many of the first end in a USB transport error
    # A dock holds the first of these. It lacks the 12-byte pass-through, so udev knows only the dock's serial number.
    takes_turns: tuple[Docked, ...] = ()
    usb_id: tuple[int, int] = (0x46F4, 0x0001)  # of a USB_IP bridge
    rpm: int = 7200
    form_factor: int = 2  # 3.5 inch in both SBC and ACS, and 3 is 2.5 inch
    blocks: int = 1 << 20  # XFS wants 300 MB

    @property
    def path(self):
        """Its link in the guest."""
        if self.link in USB_LINKS:
            return f"/dev/disk/by-id/usb-Emulated_Disk_{self.serial}-0:0"
        return f"/dev/disk/by-id/wwn-{self.wwn:#x}"

    @property
    def wwn(self):
        return 0x5000C500 << 32 | zlib.crc32(self.serial.encode())

    @property
    def trials(self):
        """How often the service may stop it and wake it again at once, if that goes well."""
        return int(self.speaks == "scsi" and self.link not in USB_LINKS)

    @property
    def is_sound(self):
        """Whether the kernel should never have to complain of it."""
        return not (self.sense_on_waking or self.lost_stops)


SATA = Kind("SATA", ISCSI, "ata")
IDLE_A = Kind("IDLEA", ISCSI, "ata", conditions=True, spinning_code=0x81)
SATA_ON_SAS = Kind("SATAONSAS", SAS_ADAPTER, "ata", spin_up_s=15)
USB_FIXED_SENSE = Kind("USBFIXED", USB_STORAGE, "ata")
SAS = Kind("SAS", SAS_ADAPTER, "scsi", spin_up_s=20)
SAS_NO_END_DEVICE = Kind("SASPLAIN", PLAIN_ADAPTER, "scsi")
UAS_NO_ATA = Kind("UASNOATA", UAS, "neither")
USB_NO_ATA = Kind("USBNOATA", USB_STORAGE, "neither", spin_up_s=17)
NO_SMART = Kind("NOSMART", ISCSI, "ata", smart=False)
STUCK_AT_F0 = Kind("STUCKF0", ISCSI, "ata", after_a_self_test=0xF0)
FRAGILE = Kind("FRAGILE", USB_STORAGE, "neither", fragile=True)
SOUND = (
    *(SATA, IDLE_A, SATA_ON_SAS, USB_FIXED_SENSE, SAS, SAS_NO_END_DEVICE),
    *(UAS_NO_ATA, USB_NO_ATA, NO_SMART, FRAGILE),
)

RESTLESS = (
    Kind("RESTLESSUSB", USB_STORAGE, "ata", spin_up_s=4, wakes_after_s=8),
    Kind("RESTLESSSAS", SAS_ADAPTER, "scsi", spin_up_s=4, wakes_after_s=8),
)
KEEPS_TURNING = Kind("KEEPSTURNING", ISCSI, "ata", really_stops=False)
FAILS_ON_WAKING = Kind("FAILS", ISCSI, "ata", sense_on_waking=(0x04, 0x44, 0x00))  # internal target failure
RESETS_ON_WAKING = Kind("RESETS", ISCSI, "ata", sense_on_waking=(0x06, 0x29, 0x00))  # power on or reset occurred
NEEDS_A_START = Kind("NEEDSASTART", SAS_ADAPTER, "scsi", spin_up_s=4, standby_is_a_stop=True)
SHORT_OF_POWER = tuple(Kind(f"SHORT{n}", SAS_ADAPTER, "scsi", spin_up_s=6, power_supply="small") for n in "AB")
LOSES_A_STOP = Kind("LOSESASTOP", USB_IP, "ata", lost_stops=1)
MUTE = Kind("MUTE", USB_STORAGE, "neither", mute=True)
JMICRON = Kind("JMICRON", USB_IP, "jmicron", usb_id=(0x152D, 0x2338))
DOCK = Kind("DOCK", USB_STORAGE, "ata", spin_up_s=3, takes_turns=(Docked("MONDAY", 300), Docked("FRIDAY", 2300, 8)))
# The tests start the self-tests, with smartctl.
SELF_TESTING = (Kind("TESTINGSATA", ISCSI, "ata"), Kind("TESTINGSAS", SAS_ADAPTER, "scsi"), JMICRON)
WORN = (  # The first says that its timer for parking is off. The second states no hours to judge its parking by.
    Kind("WORNSATA", ISCSI, "ata", loads=640_000, conditions=True),
    Kind("WORNSAS", SAS_ADAPTER, "scsi", loads=640_000),
)

PARKING_SAS = Kind("PARKINGSAS", SAS_ADAPTER, "scsi", conditions=True, timers_s=(("idle_b", 8),))
SLOWABLE = (
    Kind("SLOWSATA", ISCSI, "ata", conditions=True, timers_s=(("idle_b", 120),)),
    Kind("SLOWSAS", SAS_ADAPTER, "scsi", conditions=True, timers_s=(("idle_b", 120),)),
)
OWN_TIMER = Kind("OWNTIMER", ISCSI, "ata", timers_s=(("standby", 20),))
STANDBY_Y = (
    Kind("STANDBYYSATA", ISCSI, "ata", conditions=True, timers_s=(("standby_y", 10),)),
    Kind("STANDBYYSAS", PLAIN_ADAPTER, "scsi", conditions=True, timers_s=(("standby_y", 10),)),
)

# doctor has a fix for each of these.
LOW_APM = Kind("LOWAPM", ISCSI, "ata", spin_up_s=2, apm=96)
PARKING_APM = Kind("PARKINGAPM", ISCSI, "ata", spin_up_s=2, apm=128, loads=250_000)
_HASTY = {"spin_up_s": 2, "loads": 250_000, "conditions": True, "timers_s": (("idle_b", 5), ("standby", 10))}
SHORT_TIMERS = (
    Kind("TIMERSSATA", SAS_ADAPTER, "ata", **_HASTY),
    Kind("TIMERSSAS", SAS_ADAPTER, "scsi", scan_log=True, **_HASTY),
)
CONDITIONS_DISABLED = Kind("DISABLED", ISCSI, "ata", conditions=True, conditions_enabled=False, apm=254)

# It holds the guest's root file system.
ROOT = Kind("ROOT", PLAIN_ADAPTER, "ata", spin_up_s=2.5, rpm=5400, form_factor=3, blocks=1 << 23)
