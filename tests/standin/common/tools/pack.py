"""pack.py FOLDER LIBRARY WRAPPERS [NAME]: the official wheel with the tree's ops added.

The real packer names the distribution NAME. This one only writes it into tensorflow/wheel_name.
"""

import base64
import hashlib
import json
import shutil
import sys
import zipfile
from pathlib import Path

folder, library, wrappers = map(Path, sys.argv[1:4])
folder.mkdir(parents=True, exist_ok=True)
official = Path("@WHEEL@")
generated = json.loads(wrappers.read_text())

with zipfile.ZipFile(shutil.copyfile(official, folder / official.name), "a") as wheel:
    added = {"tensorflow/core/kernels/libuser_ops.so": library.read_bytes()}
    if sys.argv[4:]:
        added["tensorflow/wheel_name"] = sys.argv[4].encode()
    if generated:
        added["tensorflow/python/ops/gen_tree_ops.py"] = generated["module"].encode()
        api = wheel.read("tensorflow/__init__.py") + generated["exports"].encode()
        added["tensorflow/__init__.py"] = api
    record = next(name for name in wheel.namelist() if name.endswith(".dist-info/RECORD"))
    rows = [r for r in wheel.read(record).decode().splitlines() if r.split(",")[0] not in added]
    for name, data in added.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        rows.append(f"{name},sha256={digest},{len(data)}")
    added[record] = "\n".join(rows).encode()
    for name, data in added.items():
        if name in wheel.NameToInfo:
            wheel.filelist.remove(wheel.NameToInfo.pop(name))
        wheel.writestr(zipfile.ZipInfo(name), data)
