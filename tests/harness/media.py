"""Images and PDFs to send, and a reader of those that the model was shown."""

import io
import random
import struct
import zlib

from PIL import Image

from harness.prompt import Request

type Colour = tuple[int, int, int]

RED, GREEN, BLUE = (255, 0, 0), (0, 255, 0), (0, 0, 255)


def _encoded(image: Image.Image, kind: str) -> bytes:
    content = io.BytesIO()
    image.save(content, kind)
    return content.getvalue()


def picture(colour: Colour = RED, size: tuple[int, int] = (64, 48), kind: str = "PNG") -> bytes:
    return _encoded(Image.new("RGB", size, colour), kind)


def noise(side: int) -> bytes:
    """A square PNG that does not compress: three bytes a pixel."""
    return _encoded(Image.frombytes("RGB", (side, side), random.Random(0).randbytes(3 * side * side)), "PNG")


def vast(side: int) -> bytes:
    """A valid square PNG that is small as a file, and takes four bytes a pixel to decode."""

    def chunk(name: bytes, content: bytes) -> bytes:
        return struct.pack(">I", len(content)) + name + content + struct.pack(">I", zlib.crc32(name + content))

    packer, row = zlib.compressobj(1), bytes(1 + 4 * side)
    rows = b"".join(packer.compress(row) for _ in range(side)) + packer.flush()
    header = struct.pack(">IIBBBBB", side, side, 8, 6, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


def pdf(colour: Colour = RED, padding: int = 0) -> bytes:
    """One page, and then a comment of `padding` bytes."""
    body, end, rest = picture(colour, kind="PDF").rpartition(b"startxref")
    return body + b"%" + b"x" * padding + b"\n" + end + rest


def pictures(request: Request) -> list[Image.Image]:
    """The request's images, each of which must be one that every provider takes."""
    found: list[Image.Image] = []
    for sent in request.images:
        image = Image.open(io.BytesIO(sent.data))
        assert sent.mime_type == image.get_format_mimetype()
        assert image.format in ("PNG", "JPEG")
        assert max(image.size) <= 2000 and len(sent.data) <= 3 << 20
        found.append(image)
    return found


def colours(request: Request) -> list[tuple[int, ...]]:
    """The colour in the middle of each image, rounded so that lossy formats do not matter."""
    middles = (image.convert("RGB").resize((1, 1), Image.Resampling.NEAREST) for image in pictures(request))
    return [tuple(255 * round(value / 255) for value in middle.tobytes()) for middle in middles]


def documents(request: Request) -> list[bytes]:
    return [sent.data for sent in request.pdfs]
