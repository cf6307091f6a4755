"""Small image and volume files, written and read with the standard library."""

import gzip
import struct
import zlib

AFFINE = (0, -2, 0, 9, 1.5, 0, 0, -7, 0, 0, 3, 1)


def write_png(path, size, pixel):
    """`pixel(y, x)` gives each of its 1 to 4 channels, from 0 to 255."""

    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    height, width = size
    rows = b"".join(b"\0" + bytes(int(v) for x in range(width) for v in pixel(y, x)) for y in range(height))
    header = struct.pack(">IIBBBBB", width, height, 8, (0, 4, 2, 6)[len(pixel(0, 0)) - 1], 0, 0, 0)
    path.parent.mkdir(parents=True, exist_ok=True)
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND")
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks)))
    return path


def png_size(path):
    width, height = struct.unpack_from(">II", path.read_bytes(), 16)
    return height, width


def write_npy(path, shape, values):
    header = repr({"descr": "<f4", "fortran_order": False, "shape": shape}).ljust(117) + "\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"\x93NUMPY\1\0v\0" + header.encode() + struct.pack(f"<{len(values)}f", *values))
    return path


def read_npy(path):
    """Its floats, flat."""
    data = path.read_bytes()
    return memoryview(data[10 + int.from_bytes(data[8:10], "little") :]).cast("f").tolist()


def write_nifti(path, extents, voxel):
    """Floats from `voxel(i, j, k)`, placed by AFFINE."""
    header = bytearray(352)
    struct.pack_into(
        "<i36x8h14x2h2x8ff", header, 0, 348, 3, *extents, 1, 1, 1, 1, 16, 32, 1, 1.5, 2, 3, 0, 0, 0, 0, 352
    )
    struct.pack_into("<h24x12f16x4s", header, 254, 1, *AFFINE, b"n+1")
    values = [voxel(i, j, k) for k in range(extents[2]) for j in range(extents[1]) for i in range(extents[0])]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(header + struct.pack(f"<{len(values)}f", *values)))
    return path


def read_nifti(path):
    """The extents, the sform and the floats."""
    data = gzip.decompress(path.read_bytes())
    voxels = memoryview(data[352:]).cast("f").tolist()
    return struct.unpack_from("<3h", data, 42), struct.unpack_from("<12f", data, 280), voxels
