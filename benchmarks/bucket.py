"""A folder behind S3's reading calls. moto spends more CPU on a request than its client does."""

import os
from email.utils import formatdate
from xml.sax.saxutils import escape

from tests.standins.server import Reply, StandIn, file_reply

PAGE = 1000


class ReadOnlyBucket(StandIn):
    def __init__(self, folder, **options):
        super().__init__(**options)
        self.files = {p.relative_to(folder).as_posix(): p for p in folder.rglob("*") if p.is_file()}
        self.env = os.environ | {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": "benchmark",
            "AWS_SECRET_ACCESS_KEY": "benchmark",
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def answer(self, call):
        if "list-type" in call.params:
            return Reply(200, self._page(call.params))
        if file := self.files.get(call.path.removeprefix("/bucket/")):
            reply = file_reply(call, file)
            reply.headers["Last-Modified"] = formatdate(usegmt=True)
            return reply
        return Reply(404)

    def _page(self, asked):
        prefix, after = asked.get("prefix", ""), asked.get("continuation-token", "")
        keys = sorted(key for key in self.files if key.startswith(prefix) and key > after)
        rows = [
            f"<Contents><Key>{escape(key)}</Key><Size>{self.files[key].stat().st_size}</Size>"
            "<LastModified>2024-01-01T00:00:00.000Z</LastModified><ETag>1</ETag></Contents>"
            for key in keys[:PAGE]
        ]
        if len(keys) > PAGE:
            rows.append(f"<NextContinuationToken>{escape(keys[PAGE - 1])}</NextContinuationToken>")
        return f"<ListBucketResult>{''.join(rows)}</ListBucketResult>"
