import pyarrow as pa

import tfxio_lite as tl


def saved(folder, content, name="data.csv"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def table_of(path, **options):
    source = tl.open_dataset(path, **options)
    table = pa.table(source)
    table.validate(full=True)
    assert len(table) == len(source)
    return table
