"""Exports in S3. Every write is conditional, and each object says which export it belongs to."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tenacity import retry, retry_if_exception, stop_after_attempt, wait_random_exponential

from chartseal.corpus.store.exports import Managed
from chartseal.errors import InputError, RefusedError, UnfinishedError, needs_extra
from chartseal.release.layout import CHECKSUMS

with needs_extra("s3"):
    import boto3
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError

_MARK = "chartseal-export"
_CONFLICT = "ConditionalRequestConflict"
_ABSENT = ("404", "NoSuchKey", "NoSuchVersion", "NoSuchBucket")


class Bucket:
    """Credentials come from wherever the AWS tools look for them."""

    def __init__(self, url: str, endpoint: str) -> None:
        found = re.fullmatch(r"s3://([a-z0-9][a-z0-9.-]+)/+(\S.*?)/*", url)
        if not found:
            raise InputError("Name a bucket and a place in it, as in s3://BUCKET/PREFIX.")
        self._bucket, self._prefix = found[1], f"{found[2]}/"
        self.location, self.endpoint = f"s3://{self._bucket}/{self._prefix}", endpoint
        config = Config(retries={"mode": "standard"}, connect_timeout=10)
        with self._errors():
            self._client = boto3.Session().client("s3", endpoint_url=endpoint or None, config=config)
        # An erasure must find the same server, whatever the environment says by then.
        if not (reached := self._client.meta.endpoint_url).endswith((".amazonaws.com", ".amazonaws.com.cn")):
            self.endpoint = reached

    def check(self, regions: Mapping[str, Collection[str]], declared_region: str) -> None:
        for tenant, allowed in regions.items():
            if not allowed:
                raise RefusedError(f"The tenant {tenant} has no region. List it under [regions] in corpus.toml.")
        with self._errors():
            region = self._region(declared_region)
            for tenant, allowed in regions.items():
                if region not in allowed:
                    raise RefusedError(
                        f"The bucket {self._bucket} is in {region}, and the data of {tenant} must stay in "
                        f"{' or '.join(allowed)}. Choose a bucket there."
                    )
            if self._client.list_objects_v2(Bucket=self._bucket, Prefix=self._prefix, MaxKeys=1).get("Contents"):
                raise self._taken()

    def write(self, export: Managed, files: Mapping[str, bytes]) -> None:
        with self._errors():
            for name, content in files.items():
                try:
                    self._put(export, name, content)
                except ClientError as error:
                    if _code(error) != "PreconditionFailed":
                        raise
                    # A retry meets its own first attempt if only the answer to that was lost.
                    if not self._belongs(export, self._at(name)):
                        raise self._taken() from None

    def destroy(self, export: Managed) -> bool:
        """The checksums go first, so what is left never looks whole. A versioned bucket loses every version."""
        found = False
        with self._errors():
            for name in sorted(export.files, key=lambda name: name != CHECKSUMS):
                for stored in self._versions(name):
                    if self._belongs(export, stored):
                        self._client.delete_object(**stored)
                        found = True
        return found

    # S3 answers 409 while another request for the key is under way, and asks for a retry that botocore does not make.
    @retry(
        retry=retry_if_exception(lambda error: isinstance(error, ClientError) and _code(error) == _CONFLICT),
        stop=stop_after_attempt(5),
        wait=wait_random_exponential(0.1),
        reraise=True,
    )
    def _put(self, export: Managed, name: str, content: bytes) -> None:
        self._client.put_object(**self._at(name), Body=content, IfNoneMatch="*", Metadata=_mark(export))

    def _region(self, declared: str) -> str:
        if region := self._client.head_bucket(Bucket=self._bucket).get("BucketRegion") or (self.endpoint and declared):
            return str(region)
        raise RefusedError(
            f"The server does not say which region {self._bucket} is in. If it is your own, state that with "
            "`s3_endpoint_region` in corpus.toml."
        )

    def _versions(self, name: str) -> list[dict[str, str]]:
        at = self._at(name)
        pages = self._client.get_paginator("list_object_versions").paginate(Bucket=self._bucket, Prefix=at["Key"])
        try:
            listed = [each for page in pages for each in page.get("Versions", ()) if each["Key"] == at["Key"]]
        except ClientError as error:
            if _code(error) not in _ABSENT:
                raise
            return []
        return [at | {"VersionId": each["VersionId"]} for each in listed]

    def _belongs(self, export: Managed, stored: Mapping[str, str]) -> bool:
        try:
            metadata = self._client.head_object(**stored)["Metadata"]
        except ClientError as error:
            if _code(error) not in _ABSENT:
                raise
            return False
        return {name.lower(): value for name, value in metadata.items()}.get(_MARK) == _mark(export)[_MARK]

    def _at(self, name: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + name}

    def _taken(self) -> InputError:
        return InputError(f"{self.location} is not empty, and an export never overwrites. Choose a new prefix.")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (ClientError, BotoCoreError) as error:
            cause = f"the server answered {_code(error)}" if isinstance(error, ClientError) else str(error)
            raise UnfinishedError(
                f"{self.location}: {cause}. Check the bucket, the endpoint and the credentials, then run it again."
            ) from None


def _mark(export: Managed) -> dict[str, str]:
    return {_MARK: f"{export.id}-{export.files[CHECKSUMS]}"}


def _code(error: Any) -> str:
    return str(error.response.get("Error", {}).get("Code"))
