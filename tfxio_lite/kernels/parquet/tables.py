"""The records that the passes hand to each other."""

from tfxio_lite.kernels.declaring import Record

# Loops read and write whole words, so every array of bytes has this many to spare at its end.
PADDING = 16
# A level is kept in the four bits below its place. Each depth of lists takes up to two levels.
LEVEL_BITS, LEVEL_MASK, MAX_DEPTH = 4, 15, 7

NUMBERS, BOOLEANS, STRINGS = range(3)
# The encodings by Parquet's numbers, and our own mark for the page of a dictionary.
PLAIN, RUNS, CODES, DICTIONARY = 0, 3, 8, -1
# A node's buffers, in the tables of sizes and of addresses. A size of 0 means that there is none.
VALIDITY, DATA, ENTRY_OFFSETS, ENTRY_TEXT, BUFFERS = range(5)


class Column(Record):
    """Values, in lists to some depth, from one or more row groups. The caller gives six fields."""

    depth: int
    first_node: int
    kind: int
    stored_width: int  # Parquet has no integers of under four bytes.
    width: int  # A boolean is decoded to a byte, and a string to the int32 of its entry.
    is_snappy: int

    is_declined: int
    first_page: int
    end_page: int
    first_piece: int
    end_piece: int
    is_simple: int  # Each row is exactly one value, so the levels have nothing to say.
    shared_at: int  # Where the fetched bytes hold all values as Arrow would, or 0.
    entries: int  # How many strings were stored: those of dictionaries, and plain ones.
    is_coded: int  # Whether the strings are other than the entries, taken in order.
    spelled_bytes: int  # The size of all strings, with their repeats.


class Node(Record):
    """An Arrow array: a column's lists at one depth, or its values. The caller gives two fields."""

    exists_from: int  # The definition level from which the node has an item,
    valid_from: int  # and that from which the item is not null.

    length: int
    nulls: int
    list_size: int  # That of every list, if the node has no buffer of offsets.
    validity_at: int  # Both count the words of `structure`.
    offsets_at: int


class Stretch(Record):
    """Consecutive pages of one column. The stretches of a column follow each other."""

    column: int
    start: int  # In the fetched bytes.
    end: int
    first_row: int
    end_row: int
    left_out_start: int  # In the file: the numbers of its only page, if they were not fetched.
    left_out_end: int


class Page(Record):
    encoding: int
    first_row: int
    rows: int
    levels: int
    values: int
    repetitions_at: int
    definitions_at: int
    values_at: int
    stored_bytes: int  # Of the values.
    inflated_bytes: int
    is_compressed: int
    left_out_at: int  # Where the file has the numbers, or 0 if they were fetched with the page.


class Piece(Record):
    """Consecutive values of one page that are wanted."""

    page: int
    first: int
    count: int
    fetch_start: int  # Where the file has numbers that were left out, or 0.
    fetch_end: int
    fetched_at: int  # Where the caller then put them.


class Room(Record):
    """The scratch space that the later passes need."""

    structure_words: int
    start_words: int
    hole_words: int
    dictionary_bytes: int
    page_bytes: int
