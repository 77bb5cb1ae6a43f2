"""CloudFront's invalidations, by the 2020-05-31 API."""

import re
from xml.etree import ElementTree

from tests.standins.server import Reply, StandIn

DISTRIBUTION = "E2QWRUHEXAMPLE"
_ROUTE = re.compile(r"/2020-05-31/distribution/([^/]+)/invalidation(?:/(\w+))?")


def refusal(status, code):
    return Reply(status, f"<ErrorResponse><Error><Code>{code}</Code></Error></ErrorResponse>")


class CloudFront(StandIn):
    """`purges` has the paths of each invalidation that purged anything, by its reference."""

    def __init__(self, **options):
        super().__init__(**options)
        self.purges, self.polls_in_progress = {}, 1

    def answer(self, call):
        distribution, asked = _ROUTE.fullmatch(call.path).groups()
        if not (call.authorization or "").startswith("AWS4-HMAC-SHA256 "):
            return refusal(403, "AccessDenied")
        if distribution != DISTRIBUTION:
            return refusal(404, "NoSuchDistribution")
        if asked:
            is_done = len(self.calls(f"GET .*/{asked}$")) > self.polls_in_progress
            return self._invalidation(200, asked, "Completed" if is_done else "InProgress")
        batch = ElementTree.fromstring(call.body)
        reference = batch.findtext("{*}CallerReference")
        paths = [path.text for path in batch.iterfind("{*}Paths/{*}Items/{*}Path")]
        if int(batch.findtext("{*}Paths/{*}Quantity")) != len(paths):
            return refusal(400, "InconsistentQuantities")
        if not all(re.fullmatch(r"/[!-)+-~]{0,3999}\*?", path) for path in paths):
            return refusal(400, "InvalidArgument")
        if self.purges.setdefault(reference, paths) != paths:
            return refusal(409, "InvalidationBatchAlreadyExists")
        return self._invalidation(201, f"I{list(self.purges).index(reference)}", "InProgress")

    def _invalidation(self, status, name, state):
        fields = f"<Id>{name}</Id><Status>{state}</Status>"
        return Reply(status, f"<Invalidation>{fields}</Invalidation>")
