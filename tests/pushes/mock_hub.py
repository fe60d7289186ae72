"""As much of the Hub as pushing and loading need, in memory and on loopback."""

import base64
import hashlib
import json
import re
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import yaml

TOKEN = "hf_mock"
_REPO = r"(?P<name>[\w.-]+/[\w.-]+?)"
_API = rf"/api/(?P<kind>model|dataset)s/{_REPO}"
_FILES = rf"/(?:(?P<kind>dataset)s/)?{_REPO}"


class MockHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.blobs, self.private, self.commits = {}, {}, defaultdict(bool), defaultdict(int)
        self.history = {}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _route(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if (
            self.command == "POST"
            and "/paths-info" not in self.path
            and TOKEN not in self.headers.get("Authorization", "")
        ):
            return self._send({"error": "Invalid credentials in Authorization header"}, 401)
        routes = {
            "/api/repos/create": self._create,
            "/api/validate-yaml": self._validate,
            r"/blobs/(?P<oid>\w+)": self._store,
            rf"{_API}/preupload/main": self._preupload,
            rf"{_API}/commit/main": self._commit,
            rf"{_API}/paths-info/\w+": self._paths,
            rf"{_API}/tree/\w+/?(?P<folder>.*)": self._tree,
            rf"{_API}(?:/revision/\w+)?": self._info,
            rf"{_FILES}\.git/info/lfs/objects/batch": self._batch,
            rf"{_FILES}/resolve/\w+/(?P<path>.+)": self._resolve,
        }
        for pattern, answer in routes.items():
            if match := re.fullmatch(pattern, unquote(urlsplit(self.path).path)):
                parts = match.groupdict()
                if "name" in parts:
                    self.repo = parts.pop("kind") or "model", parts.pop("name")
                    is_hidden = self.server.private[self.repo] and TOKEN not in self.headers.get("Authorization", "")
                    if is_hidden or self.repo not in self.server.repos:
                        return self._missing("RepoNotFound")
                    self.sha = next(iter(re.findall(r"/([0-9a-f]{40})(?:[/?]|$)", self.path)), None)
                    self.files = self.server.history.get(self.sha, self.server.repos[self.repo])
                return answer(**parts)
        return self._missing("EntryNotFound")

    do_GET = do_HEAD = do_POST = do_PUT = _route

    def _send(self, content, status=200, **headers):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content_Length": len(data), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def _missing(self, code, **headers):
        self._send({"error": code}, 404, X_Error_Code=code, **headers)

    def _revision(self):
        return self.sha or hashlib.sha1(repr((self.repo, self.server.commits[self.repo])).encode()).hexdigest()

    def _create(self):
        asked = json.loads(self.body)
        repo = asked.get("type") or "model", f"{asked.get('organization') or 'user'}/{asked['name']}"
        if repo not in self.server.repos:
            self.server.repos[repo] = {}
            self.server.private[repo] = bool(asked.get("private")) or asked.get("visibility") == "private"
        self._send({"url": f"{self.server.url}/{'datasets/' * (repo[0] == 'dataset')}{repo[1]}"})

    def _validate(self):
        metadata = yaml.safe_load(json.loads(self.body)["content"].split("---\n")[1])
        is_valid = re.fullmatch(r"[\w.-]+(/[\w.-]+)?", metadata.get("base_model", "none"))
        self._send({} if is_valid else {"errors": [{"message": "base_model is no Hub id"}]}, 200 if is_valid else 400)

    def _preupload(self):
        paths = [file["path"] for file in json.loads(self.body)["files"]]
        modes = ["lfs" if path.endswith((".safetensors", ".parquet")) else "regular" for path in paths]
        self._send(
            {"files": [{"path": p, "uploadMode": m, "shouldIgnore": False} for p, m in zip(paths, modes, strict=True)]}
        )

    def _batch(self):
        blobs = json.loads(self.body)["objects"]
        self._send(
            {"objects": [b | {"actions": {"upload": {"href": f"{self.server.url}/blobs/{b['oid']}"}}} for b in blobs]}
        )

    def _store(self, oid):
        self.server.blobs[oid] = self.body
        self._send({})

    def _commit(self):
        for line in map(json.loads, self.body.splitlines()):
            value = line["value"]
            if line["key"] == "file":
                self.files[value["path"]] = base64.b64decode(value["content"])
            elif line["key"] == "lfsFile":
                self.files[value["path"]] = self.server.blobs[value["oid"]]
            elif line["key"] == "deletedFile":
                del self.files[value["path"]]
        self.server.commits[self.repo] += 1
        self.server.history[self._revision()] = dict(self.files)
        url = f"{self.server.url}/{self.repo[1]}/commit/{self._revision()}"
        self._send({"commitUrl": url, "commitOid": self._revision()})

    def _info(self):
        siblings = [{"rfilename": path} for path in self.files]
        found = {"id": self.repo[1], "sha": self._revision(), "siblings": siblings}
        self._send(found | {"private": self.server.private[self.repo]})

    def _paths(self):
        paths = [path for path in parse_qs(self.body.decode())["paths"] if path in self.files]
        self._send([{"type": "file", "path": path, "size": len(self.files[path]), "oid": "0"} for path in paths])

    def _tree(self, folder):
        entries = {}
        for path, data in self.files.items():
            if path.startswith(prefix := f"{folder}/" * bool(folder)):
                child = prefix + path.removeprefix(prefix).split("/")[0]
                entries[child] = {"type": "directory", "path": child, "oid": "0"}
                if child == path or "recursive=true" in self.path.lower():
                    entries[path] = {
                        "type": "file",
                        "path": path,
                        "size": len(data),
                        "oid": hashlib.sha1(data).hexdigest(),
                    }
        return self._send(list(entries.values())) if entries or not folder else self._missing("EntryNotFound")

    def _resolve(self, path):
        if (data := self.files.get(path)) is None:
            return self._missing("EntryNotFound", X_Repo_Commit=self._revision())
        headers = {"ETag": f'"{hashlib.sha1(data).hexdigest()}"', "X_Repo_Commit": self._revision()}
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            return self._send(data[int(wanted[1]) : int(wanted[2] or len(data)) + 1], 206, **headers)
        return self._send(data, **headers)
