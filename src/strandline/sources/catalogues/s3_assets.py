"""Downloads of a catalogue's files from S3: anonymous, or at the requester's cost."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from strandline.errors import SourceError, StoreError, UnavailableError
from strandline.net.retry import DamagedDownloadError, StatusError, retrying
from strandline.net.sparse import SparseFile
from strandline.sources.bucket_ranges import start_object
from strandline.sources.catalogues.stac_links import S3Object, as_region
from strandline.sources.granule import Asset

if TYPE_CHECKING:
    from strandline.store.bucket import Bucket

T = TypeVar("T")

_regions: dict[tuple[str | None, str], str] = {}
"""The regions that S3 itself has named, by endpoint and bucket."""
_paid_buckets: dict[str, Bucket] = {}


def how_to_pay(s3: S3Object) -> str:
    """The advice for an object that may be read only at the requester's cost."""
    return (
        f"To read s3://{s3.bucket} with your AWS credentials, set 'requester_pays: true' on the "
        "source. AWS then bills you for the requests and the transfer."
    )


def from_public(s3: S3Object, template: str | None, get: Callable[[str], T]) -> T:
    """Call `get` with an object's anonymous address, in another region if S3 names one."""
    if s3.requester_pays and not s3.endpoint:
        raise SourceError(f"{s3} is in a requester-pays bucket. {how_to_pay(s3)}")
    s3 = s3._replace(region=_regions.get((template, s3.bucket), s3.region))
    is_last = False
    while True:
        try:
            return get(s3.url(template))
        except StatusError as error:
            region = as_region(error.headers.get("x-amz-bucket-region"))
            if error.status in (301, 400) and region and region != s3.region and not is_last:
                s3, _regions[template, s3.bucket] = s3._replace(region=region), region
                is_last = True
            elif s3.endpoint or error.status not in (301, 400, 403):
                raise
            elif error.status == 403:
                raise SourceError(
                    f"{s3} is not public (403), and may be requester-pays. {how_to_pay(s3)}"
                ) from None
            else:
                raise SourceError(
                    f"{error} If the bucket is in another region, set 's3_url' to "
                    "https://{bucket}.s3.REGION.amazonaws.com."
                ) from None


def start_paid(s3: S3Object, asset: Asset, target: Path) -> SparseFile | Path:
    """Begin to read an object by range with the user's AWS credentials, accepting the charge."""
    sparse = start_object(_paid_bucket(s3.bucket, s3.region), s3.key, asset.size, None, target)
    return sparse or download_paid(s3, asset, target)


def download_paid(s3: S3Object, asset: Asset, target: Path) -> Path:
    """Download an object with the user's AWS credentials, accepting the charge."""

    def attempt() -> None:
        size = _paid_bucket(s3.bucket, s3.region).download(s3.key, partial).size
        if asset.size not in (None, size):
            fault = f"it has {size:,} bytes and should have {asset.size:,}"
            raise DamagedDownloadError(f"{s3} arrived damaged: {fault}.")
        if asset.checksum:
            algorithm, expected = asset.checksum
            with partial.open("rb") as file:
                digest = hashlib.file_digest(
                    file, lambda: hashlib.new(algorithm, usedforsecurity=False)
                )
            if digest.hexdigest() != expected:
                fault = f"it fails its {algorithm.upper()} checksum"
                raise DamagedDownloadError(f"{s3} arrived damaged: {fault}.")

    partial = target.with_name(f"{target.name}.part")
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        retrying(attempt)
        return partial.replace(target)
    except StoreError as error:
        if isinstance(error, UnavailableError):
            raise UnavailableError(f"{s3} is listed, but the bucket no longer has it.") from None
        raise SourceError(str(error)) from None
    finally:
        partial.unlink(missing_ok=True)


def _paid_bucket(name: str, region: str | None) -> Bucket:
    from strandline.store.bucket import Bucket
    from strandline.store.connection import BucketConnection

    connection = BucketConnection(f"s3://{name}", False, region, requester_pays=True)
    return _paid_buckets.setdefault(name, Bucket(connection, ""))
