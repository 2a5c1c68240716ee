"""Which files `why --watch` puts down to a disk's bursts. tests/vm/test_wakers.py has the real kernel's side."""

from spinwise.admin.watching.bursts import MOST_LINES, Access, Bursts, Openers
from spinwise.daemon.tracing.tracer import Who

PLAYER, POOL = Who("mpv"), Who("mergerfs")


def test_a_read_from_the_cache_is_left_out_and_a_write_is_told_when_it_arrives():
    bursts, write = Bursts(Openers()), Access(PLAYER, "/log", True)
    for access in (Access(PLAYER, "/cached", False), write._replace(wrote=False), write):
        bursts.see(access, 0.0)
    assert [bursts.look(busy, at_s) for busy, at_s in ((False, 1), (True, 30), (True, 31))] == [[], [write], []]


def test_a_scan_takes_few_lines_and_a_burst_without_a_file_is_told_once_it_has_ended():
    bursts = Bursts(Openers())
    for number in range(100):
        bursts.see(Access(PLAYER, f"/{number}", False), 0.0)
    assert len(bursts.look(True, 0.5)) == MOST_LINES
    looks = ((False, 20), (True, 60), (False, 80), (False, 81))
    assert [bursts.look(busy, at_s) for busy, at_s in looks] == [[], [], [None], []]


def test_what_a_pool_reads_is_put_down_to_whoever_opened_it_there():
    bursts = Bursts(openers := Openers())
    openers.see(Who("long-ago"), "/media/film.mkv", -3600.0)
    for name in ("film.mkv", "other"):
        bursts.see(Access(POOL, f"/mnt/disk1/{name}", False), 0.0)
    assert bursts.look(True, 0.1) == []
    openers.see(PLAYER, "/media/film.mkv", 0.2)  # the kernel reports this only once the pool has opened the file
    assert [access.who for access in bursts.look(False, 3.0)] == [PLAYER, POOL]  # however late the next look


def test_two_files_or_folders_of_one_name_go_to_their_own_readers_or_to_nobody():
    """Case 75."""
    openers, samba, nfs = Openers(), Who("smbd"), Who("nfsd")
    for path in ("/pool/a/1.mkv", "/pool/a/", "/pool/both.mkv", "/pool/old.mkv"):
        openers.see(samba, path, 0.0)
    for path in ("/pool/b/1.mkv", "/pool/b/", "/pool/both.mkv"):
        openers.see(nfs, path, 0.5)
    openers.see(nfs, "/pool/old.mkv", 3600.0)
    paths = ("a/1.mkv", "a/", "b/1.mkv", "b/", "both.mkv", "c/1.mkv", "old.mkv")
    assert [openers.user_of(f"/mnt/disk1/{path}") for path in paths] == [samba, samba, nfs, nfs, None, None, nfs]
