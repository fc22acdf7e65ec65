"""file_differential.py SUBJECT REFERENCE: runs each program on mpiloc's connector and on MPI.File, and compares.

Under `mpiloc exec`, a program may ask for mpi4py's own class, which calls libmpiloc's C functions.
"""

import sys
from itertools import pairwise
from pathlib import Path
from random import Random

import numpy as np
from file_views import ETYPES, offsets_seen, shared_out
from mpi4py import MPI
from resident import WORLD, serve

import mpiloc
from mpiloc import File
from mpiloc.comm.waiting import wait
from mpiloc.storage import Location
from mpiloc.storage.staged import writer

SUBJECT, REFERENCE = sys.argv[1:]
RANK, RANKS = WORLD.rank, WORLD.size
WAYS = ["{}{}", "I{}{}", "{}{}_all", "I{}{}_all", "{}{}_all_begin"]
# With these on, ROMIO fills the holes between pieces with whatever its buffer held.
PLAIN_ROMIO = dict.fromkeys(["romio_ds_write", "romio_cb_write", "romio_ds_read", "romio_cb_read"], "disable")


def call(fh, name, *arguments):
    """Make a data call of any kind, and give the bytes it moved."""
    status = MPI.Status()
    method = getattr(fh, name.capitalize())
    if name.startswith("I"):
        method(*arguments).Wait(status)
    elif name.endswith("_begin"):
        method(*arguments)
        getattr(fh, name.capitalize().replace("_begin", "_end"))(arguments[-1], status)
    else:
        method(*arguments, status)
    return status.Get_count(MPI.BYTE)


def access(fh, random, direction, offset, buffer, ways=WAYS):
    way = random.choice(ways)
    if random.random() < 0.5:
        return call(fh, way.format(direction, "_at"), offset, buffer), fh.Get_position()
    if random.random() < 0.5:
        fh.Seek(offset)
    else:
        fh.Seek(offset - fh.Get_position(), MPI.SEEK_CUR)
    return call(fh, way.format(direction, ""), buffer), fh.Get_position()


def is_subject(fh):
    info = fh.Get_info()
    found = "write_mode" in info
    info.Free()
    return found


def noise(seed, size):
    return bytearray(Random(f"{seed} {RANK}").randbytes(size))


def spread_out(data):
    """The same bytes in every other place of a buffer, with a datatype that says so."""
    spaced = np.zeros(2 * len(data), np.uint8)
    spaced[::2] = data
    return [spaced, len(data), MPI.BYTE.Create_resized(0, 2).Commit()]


# A write step draws its numbers, and gives the size of the region it needs and a function that writes there.
def scattered(random):
    lengths = [random.choice([0, 1, 7, 300, 1500]) for _ in range(RANKS * random.randint(1, 3))]
    starts = np.cumsum([0, *lengths]).tolist()
    order = random.sample(range(len(lengths)), len(lengths))

    def write(fh, base):
        for piece in order[RANK::RANKS]:
            yield access(fh, random, "write", base + starts[piece], noise(starts[piece], lengths[piece]))

    return starts[-1], write


def run(random):
    length, count = random.choice([100, 700, 2500]), random.randint(1, 4)

    def write(fh, base):
        for piece in range(count):
            yield access(fh, random, "write", base + (RANK * count + piece) * length, noise(piece, length), WAYS[:2])

    return RANKS * count * length, write


def through_view(random):
    etype, tiles = random.choice(ETYPES), random.randint(1, 3)
    filetype = shared_out(random, etype, RANK, RANKS)

    def write(fh, base):
        fh.Set_view(base, etype, filetype)
        elements = tiles * filetype.size // etype.size
        cut = int(elements * random.random())
        for start, stop in random.sample([(0, cut), (cut, elements)], 2):
            data = noise(start, (stop - start) * etype.size)
            yield access(fh, random, "write", start, spread_out(data) if random.random() < 0.3 else data, SAFE_WAYS)
        yield fh.Get_byte_offset(cut)
        fh.Set_view(0)

    return tiles * filetype.extent, write


def ordered(random):
    lengths = [random.choice([0, 3, 900, 2000]) for _ in range(RANKS)]

    def write(fh, base):
        fh.Seek_shared(base)
        yield call(fh, random.choice(["write_ordered", "write_ordered_begin"]), noise(base, lengths[RANK]))
        yield settled_shared_position(fh)

    return sum(lengths), write


SHARED_RECORD = 24
# MPICH's own non-blocking strided calls do not fill in the status.
SAFE_WAYS = [way for way in WAYS if not way.startswith("I")]


def shared(random):
    counts = [random.randint(0, 4) for _ in range(RANKS)]

    def write(fh, base):
        fh.Seek_shared(base)
        name = random.choice(["write_shared", "Iwrite_shared"])
        for record in range(counts[RANK]):
            yield call(fh, name, noise(record, SHARED_RECORD))
        yield settled_shared_position(fh)

    return sum(counts) * SHARED_RECORD, write


def resize(random):
    def write(fh, base):
        yield from settled_size(fh)
        fh.Set_size(random.choice([0, base // 2, base, base + 5000]))
        yield from settled_size(fh)

    return 0, write


def settled_size(fh, base=None):
    fh.Sync()
    WORLD.barrier()
    fh.Seek(0, MPI.SEEK_END)
    yield fh.Get_size(), fh.Get_position()
    WORLD.barrier()


def settled_shared_position(fh):
    WORLD.barrier()
    position = fh.Get_position_shared()
    WORLD.barrier()
    return position


def pass_turn(previous, following):
    """Order two ranks' accesses by a message alone."""
    if previous != following and previous == RANK:
        wait([WORLD.comm.Isend(b"", following)])
    elif previous != following and following == RANK:
        wait([WORLD.comm.Irecv(bytearray(), previous)])


def overlapping(random):
    """In turns and with no Sync, the ranks write over anything up to here, and read it if they may."""
    length, by_barrier = random.choice([50, 3000, 20_000]), random.random() < 0.3
    turns = [(random.randrange(RANKS), random.getrandbits(32)) for _ in range(random.randint(1, 12))]

    def take_turn(fh, own, base):
        offset = own.choice([0, base, own.randrange(base + length), base + own.randrange(length)])
        for _ in range(own.choice([1, 1, 5])):
            size = own.choice([1, 40, 1100, 5000, length])
            if fh.Get_amode() & MPI.MODE_RDWR and own.random() < 0.4:
                buffer = bytearray(size)
                yield access(fh, own, "read", offset, buffer, WAYS[:2]), buffer
            else:
                yield access(fh, own, "write", offset, noise(own.random(), size), WAYS[:2])
            offset += size
        yield fh.Get_size()

    def write(fh, base):
        WORLD.barrier()
        for (previous, _), (rank, seed) in pairwise([turns[0], *turns]):
            WORLD.barrier() if by_barrier else pass_turn(previous, rank)
            if rank == RANK:
                yield from take_turn(fh, Random(seed), base)
        WORLD.barrier()

    return length + 25_000 + 5 * length, write


def again_through_view(random):
    """Over what earlier steps have written."""
    _, write_at = through_view(random)
    start = random.random()

    def write(fh, base):
        WORLD.barrier()
        yield from write_at(fh, int(start * base))
        WORLD.barrier()

    return 0, write


def read_back(random):
    etype, start = random.choice(ETYPES), random.random()
    filetype = shared_out(random, etype, RANK, RANKS)

    def read(fh, base):
        WORLD.barrier()
        if fh.Get_amode() & MPI.MODE_RDWR:
            size = fh.Get_size()
            fh.Set_view(displacement := int(start * size), etype, filetype)
            buffer = bytearray(filetype.size * min(20, (size - displacement) // filetype.extent))
            yield access(fh, random, "read", 0, buffer, SAFE_WAYS), buffer
            fh.Set_view(0)

    return 0, read


WRITES = {
    "overlapping": overlapping,
    "again": again_through_view,
    "read": read_back,
    "scattered": scattered,
    "run": run,
    "view": through_view,
    "ordered": ordered,
    "shared": shared,
    "resize": resize,
    "sync": lambda _: (0, settled_size),
}


def write_phase(fh, program):
    """Give what the calls answered, and the regions whose records may lie in any order."""
    random = Random(program["seed"])
    # Cutting through records of unknown order would make the two files differ rightly.
    writes = sorted(program["writes"], key=lambda step: step[0] == "shared")
    steps = [WRITES[kind](Random(seed)) for kind, seed in writes]
    bases, end = {}, fh.Get_position()
    for step in random.sample(range(len(steps)), len(steps)):
        bases[step] = end + random.choice([0, 0, 3, 2000])
        end = bases[step] + steps[step][0]
    log = [fh.Get_position(), settled_shared_position(fh)]
    log += [(writes[step][0], list(write(fh, bases[step]))) for step, (_, write) in enumerate(steps)]
    fh.Close()
    return log, [(bases[step], steps[step][0]) for step in bases if writes[step][0] == "shared"]


def read_plain(fh, random, content):
    # MPICH refuses to seek to the end of a view that begins past it.
    etype, displacement = random.choice(ETYPES), min(len(content), random.choice([0, 5]))
    fh.Set_view(displacement, etype)
    for _ in range(3):
        buffer = bytearray(etype.size * random.choice([0, 1, 100, 5000]))
        offset = random.randint(0, len(content) // etype.size + 2) + RANK
        count, position = access(fh, random, "read", offset, buffer)
        if not is_subject(fh):
            # MPICH's Iread_all and Iread_at_all report the count requested, past the end of the file too.
            count = min(count, max(0, len(content) - displacement - offset * etype.size))
        yield count, position, buffer
    fh.Seek(0, MPI.SEEK_END)
    yield fh.Get_position()


def read_view(fh, random, content):
    """MPICH miscounts strided reads at the end of a file, so the standard is the judge of those."""
    etype, displacement = random.choice(ETYPES), random.choice([0, 3, max(0, len(content) - 500)])
    filetype = shared_out(random, etype, RANK, RANKS)
    fh.Set_view(displacement, etype, filetype)
    seen = offsets_seen(displacement, filetype, 3)
    for _ in range(3):
        start, stop = sorted(int(random.random() * len(seen)) // etype.size * etype.size for _ in range(2))
        buffer = spread_out(bytearray(stop - start)) if random.random() < 0.3 else np.zeros(stop - start, np.uint8)
        count, position = access(fh, random, "read", start // etype.size, buffer)
        data = bytes(buffer[0][::2] if isinstance(buffer, list) else buffer)
        expected = bytes(content[offset] for offset in seen[start:stop] if offset < len(content))
        if is_subject(fh):
            assert (count, data) == (len(expected), expected.ljust(stop - start, b"\0"))
        fh.Seek(0)
        yield (data, position) if len(expected) == stop - start else None


def read_ordered(fh, random, content):
    fh.Set_view(0)
    fh.Seek_shared(-random.randint(0, len(content)), MPI.SEEK_END)
    for name in ("read_ordered", "read_ordered_begin"):
        buffer = bytearray(random.choice([0, 9, 700]) + RANK)
        yield call(fh, name, buffer), buffer, settled_shared_position(fh)


def read_shared(fh, random, content):
    fh.Set_view(0, MPI.INT)
    records = []
    for name in ("read_shared", "Iread_shared", "read_shared"):
        buffer = bytearray(400)
        records.append((call(fh, name, buffer), buffer))
    yield sorted(record for each in WORLD.allgather(records) for record in each), settled_shared_position(fh)


READS = {"plain": read_plain, "view": read_view, "ordered": read_ordered, "shared": read_shared}


def read_phase(fh, program, content):
    log = [fh.Get_size(), *((kind, list(READS[kind](fh, Random(seed), content))) for kind, seed in program["reads"])]
    fh.Close()
    return log


def both(amode, program):
    """On a local path too, the subject is the connector's own code, and not the library's."""
    hints = {"hdfs_blocksize": str(program["block_size"]), "hdfs_buffersize": str(program["buffer_size"])}
    if program.get("through_c"):
        yield MPI.File.Open(MPI.COMM_WORLD, SUBJECT, amode, MPI.Info.Create(hints))
    else:
        yield File._open_with_connector(MPI.COMM_WORLD, Location.parse(SUBJECT), amode, MPI.Info.Create(hints))
    yield MPI.File.Open(MPI.COMM_WORLD, REFERENCE, amode, MPI.Info.Create(PLAIN_ROMIO))


# So that small files have several parts in one run.
writer.PART_BYTES = 8192


def prepare(program):
    for location in map(Location.parse, (SUBJECT, REFERENCE)):
        location.fs.remove(location.path)
        if program["old_size"] is not None:
            with mpiloc.open(str(location), "wb", block_size=4096) as file:
                file.write(noise("old", program["old_size"]))


def compare_files(unordered):
    with mpiloc.open(SUBJECT) as file:
        content = file.read()
    files = [bytearray(content), bytearray(Path(REFERENCE).read_bytes())]
    for data in files:
        for base, size in unordered:
            records = [data[at : at + SHARED_RECORD] for at in range(base, base + size, SHARED_RECORD)]
            data[base : base + size] = b"".join(sorted(records))
    Path(REFERENCE).write_bytes(content)
    folder = Location.parse(SUBJECT).parent
    litter = [entry.path for entry in folder.plain_fs.listdir(folder.path) if entry.name.startswith(".")]
    return content, litter + (
        [] if files[0] == files[1] else [f"the files differ: {len(files[0])}, {len(files[1])} bytes"]
    )


def differences(ours, theirs):
    if isinstance(ours, list | tuple) and isinstance(theirs, list | tuple):
        return [line for pair in zip(ours, theirs, strict=True) for line in differences(*pair)]
    return [] if ours == theirs else [f"rank {RANK}: {ours!r:.80} != {theirs!r:.80}"]


def answer(program):
    WORLD.from_root(lambda: prepare(program))
    amode = getattr(MPI, program["mode"]) | MPI.MODE_CREATE | (MPI.MODE_APPEND if program["append"] else 0)
    (ours, unordered), (theirs, _) = (write_phase(fh, program) for fh in both(amode, program))
    WORLD.barrier()
    content, found = WORLD.from_root(lambda: compare_files(unordered))
    found += differences(ours, theirs)
    found += differences(*(read_phase(fh, program, content) for fh in both(MPI.MODE_RDONLY, program)))
    return sorted({line for lines in WORLD.gather(found) for line in lines})


serve(answer)
