"""Stand-ins for the two kinds of store that are not local, quick enough to fail at every call."""

import datetime
import io
import os

import fsspec


class Bucket(fsspec.AbstractFileSystem):
    """Objects in memory. Nothing is renamed, and a stream is published when closed or dropped."""

    protocol, cachable = "oss", False

    def __init__(self):
        super().__init__()
        self.objects = {}

    def _put(self, path, data):
        self.objects[path] = (data, datetime.datetime.now(datetime.UTC))

    def _get(self, path):
        try:
            return self.objects[path]
        except KeyError:
            raise FileNotFoundError(path) from None

    def _below(self, path):
        return [key for key in list(self.objects) if key.startswith(f"{path}/")]

    def info(self, path, **_):
        if path not in self.objects and self._below(path):
            return {"name": path, "size": 0, "type": "directory"}
        return {"name": path, "size": len(self._get(path)[0]), "type": "file"}

    def modified(self, path):
        return self._get(path)[1]

    def ls(self, path, detail=True, **_):
        names = {key.removeprefix(f"{path}/").partition("/")[0] for key in self._below(path)}
        found = [self.info(f"{path}/{name}") for name in sorted(names)] or [self.info(path)]
        return found if detail else [entry["name"] for entry in found]

    def _open(self, path, mode="rb", **_):
        if mode == "rb":
            return io.BytesIO(self._get(path)[0])
        put = self._put

        class Upload(io.BytesIO):
            def close(self):
                if not self.closed:
                    put(path, self.getvalue())
                super().close()

        return Upload()

    def cp_file(self, source, target, **_):
        self._put(target, self._get(source)[0])

    def mv(self, *_, **__):
        raise NotImplementedError("An object store renames nothing.")

    def rm_file(self, path):
        self.objects.pop(path, None)


class Share(fsspec.AbstractFileSystem):
    """A remote folder tree, like SFTP's: it renames, but has neither locks nor links."""

    protocol, cachable, root_marker = "share", False, "/"

    def info(self, path, **_):
        status, kind = os.stat(path), "directory" if os.path.isdir(path) else "file"
        return {"name": path, "size": status.st_size, "type": kind, "mtime": status.st_mtime}

    def ls(self, path, detail=True, **_):
        names = [f"{path}/{name}" for name in os.listdir(path)] if os.path.isdir(path) else [path]
        found = [self.info(name) for name in names]
        return found if detail else names

    def _open(self, path, mode="rb", **_):
        return open(path, mode)

    def mkdir(self, path, **_):
        os.makedirs(path, exist_ok=True)

    makedirs = mkdir

    def mv(self, source, target, **_):
        os.replace(source, target)

    def cp_file(self, source, target, **_):
        self.pipe_file(target, self.cat_file(source))

    def rm_file(self, path):
        (os.rmdir if os.path.isdir(path) else os.unlink)(path)

    def rmdir(self, path):
        os.rmdir(path)
