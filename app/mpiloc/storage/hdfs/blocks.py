"""Reads WebHDFS's list of a file's blocks."""

import hashlib
import zlib
from dataclasses import replace
from typing import Any

from mpiloc.storage.hdfs.web import WebHdfs
from mpiloc.storage.hosts import HostNames
from mpiloc.storage.protocol import Block, BlockId, StoredFile, Token


def with_blocks(
    file: StoredFile, path: str, web: WebHdfs, hosts: HostNames, *, with_tokens: bool = False
) -> StoredFile:
    """Add the blocks' hosts and ids to a file, and count the bytes of a block that is still being written."""
    located = web.located_blocks(path)
    entries = located["locatedBlocks"]
    size = located["fileLength"]
    unfinished = 0
    # Erasure coding's block groups have negative ids, and no host holds a whole one.
    if all(entry["block"]["blockId"] >= 0 for entry in entries):
        blocks = [Block(entry["startOffset"], entry["block"]["numBytes"], _hosts(entry, hosts)) for entry in entries]
        if located["isUnderConstruction"] and not located["isLastBlockComplete"] and located["lastLocatedBlock"]:
            last = located["lastLocatedBlock"]
            unfinished = web.bytes_after(path, last["startOffset"])
            size = last["startOffset"] + unfinished
            blocks = [block for block in blocks if block.offset < last["startOffset"]]
            if unfinished:
                blocks.append(Block(last["startOffset"], unfinished, _hosts(last, hosts)))
        file = replace(file, blocks=blocks, block_ids=[_block_id(entry, with_tokens) for entry in entries])
    version = file.version._replace(
        fingerprint=fingerprint(located, size), of_blocks=True, content_id=_content_id(located)
    )
    return replace(file, size=size, unfinished=unfinished, version=version)


def _content_id(located: dict[str, Any]) -> str:
    """A block gets a new generation stamp when it is cut or appended to."""
    if located["isUnderConstruction"]:
        return ""
    keys = "blockPoolId", "blockId", "generationStamp", "numBytes"
    blocks = [[entry["block"][key] for key in keys] for entry in located["locatedBlocks"]]
    return hashlib.blake2b(repr(blocks).encode(), digest_size=16).hexdigest()


def fingerprint(located: dict[str, Any], size: int) -> int:
    """A checksum of the ids of the blocks that hold the first `size` bytes. Appending keeps it."""
    entries = [*located["locatedBlocks"], *filter(None, [located["lastLocatedBlock"]])]
    ids = {entry["startOffset"]: entry["block"]["blockId"] for entry in entries if entry["startOffset"] < size}
    return zlib.crc32(repr(sorted(ids.items())).encode())


def _hosts(located: dict[str, Any], hosts: HostNames) -> tuple[str, ...]:
    # Sorted, since the NameNode shuffles them, and a plan should not change from run to run.
    return tuple(sorted({hosts.spell(node["hostName"], node["ipAddr"]) for node in located["locations"]}))


def new_token(path: str, web: WebHdfs, offset: int) -> Token:
    """Give one for the block that now lies at an offset, which opens no other."""
    entries = web.located_blocks(path, offset=offset, length=1)["locatedBlocks"]
    return Token(entries[0]["blockToken"]["urlString"] if entries else "")


def _block_id(located: dict[str, Any], with_token: bool) -> BlockId:
    block = located["block"]
    token = Token(located["blockToken"]["urlString"]) if with_token else None
    return BlockId(block["blockPoolId"], block["blockId"], block["generationStamp"], token)
