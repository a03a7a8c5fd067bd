"""Seeded batches of records that are sound, oddly encoded or damaged, at any depth."""

import struct

_TELLING = [0, 1, 2, 3, 0x08, 0x0A, 0x0D, 0x12, 0x1A, 0x22, 0x7F, 0x80, 0x81, 0xFF]
_NAMES = {b"s": 1, b"f": 2, b"i": 3, b"": 1, "naïve name".encode(): 3, b"other": 3, b"i\0": 2}


def varint(number, padding=0):
    digits = [number >> shift & 0x7F for shift in range(0, max(number.bit_length(), 1), 7)]
    digits += [0] * padding
    return bytes([*(digit | 0x80 for digit in digits[:-1]), digits[-1]])


class Writer:
    """Errs in about one field in `1 / rate`. The lengths around that field stay right."""

    def __init__(self, rng, rate):
        self.rng, self.rate = rng, rate

    def errs(self):
        return self.rng.random() < self.rate

    def field(self, number, body):
        rng = self.rng
        data = bytearray(
            [number << 3 | 2, *varint(len(body), self.errs() * rng.randrange(7)), *body]
        )
        if self.errs():
            at = rng.randrange(len(data))
            byte = rng.choice([*_TELLING, (data[at] + 1) % 256, (data[at] - 1) % 256])
            data[at : at + rng.choice([1, 1, 1, 0, 2, 999])] = [byte] * rng.choice([1, 1, 1, 0])
        return bytes(data) * (rng.choice([0, 2]) if self.errs() else 1)

    def feature(self, kind):
        rng, count = self.rng, self.rng.choice([None, 0, 1, 1, 2, 3, 14])
        kind = rng.randint(1, 3) if self.errs() else kind
        if count is None:
            return b""
        if kind == 1:
            sizes = rng.choices([0, 1, 10, 32, 33, 130], k=min(count, 3))
            return self.field(1, b"".join(self.field(1, rng.randbytes(size)) for size in sizes))
        if kind == 2:
            packed = struct.pack(f"<{count}f", *(rng.random() for _ in range(count)))
        else:
            widths = rng.choices([1, 7, 8, 20, 56, 57, 63, 64], k=count)
            packed = b"".join(varint(rng.getrandbits(bits), self.errs()) for bits in widths)
        return self.field(kind, self.field(1, packed) if packed or rng.random() < 0.3 else b"")

    def steps(self, kind):
        return b"".join(self.field(1, self.feature(kind)) for _ in range(self.rng.randrange(3)))

    def map(self, number, value_of):
        entries = b""
        for name in self.rng.sample(list(_NAMES), self.rng.randrange(4)):
            parts = [self.field(1, name), self.field(2, value_of(_NAMES[name]))]
            entries += self.field(1, b"".join(parts[::-1] if self.errs() else parts))
        return self.field(number, entries)

    def record(self):
        lists = self.map(2, self.steps) if self.rng.random() < 0.5 else b""
        more = self.map(1, self.feature) if self.errs() else b""
        return self.map(1, self.feature) + lists + more


def damaged_batch(rng):
    writer = Writer(rng, rng.choice([0, 0.005, 0.02]))
    return [writer.record() for _ in range(rng.randint(1, 3))]
